#pragma once

#include <stdexcept>

namespace tempra {

/// The base of everything that Tempra throws. Thrown as it is, it means that an input is invalid.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The input is valid, but Tempra cannot run it.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

}  // namespace tempra
