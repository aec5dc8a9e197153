#pragma once

#include <cstdlib>
#include <string>

namespace tempra::test {

/// Adds switches to TEMPRA_CUDA while it lives.
class Switches {
 public:
  explicit Switches(const std::string& more) {
    const char* old = std::getenv("TEMPRA_CUDA");
    old_ = old == nullptr ? "" : old;
    setenv("TEMPRA_CUDA", (old_ + "," + more).c_str(), 1);
  }
  Switches(const Switches&) = delete;
  ~Switches() { setenv("TEMPRA_CUDA", old_.c_str(), 1); }

 private:
  std::string old_;
};

}  // namespace tempra::test
