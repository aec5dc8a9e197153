#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "tempra/error.h"

namespace tempra::cli {

/// A wrong call, as opposed to a failed job. The program exits with 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

struct Option {
  /// "MODEL" for an argument, or "-o,--output".
  std::string names;
  /// A bool is a flag, and a vector may be repeated.
  std::variant<bool*, int*, double*, std::string*, std::vector<std::string>*> value;
  /// What stands for the value in the help: "FILE".
  std::string placeholder;
  std::string help;
  bool required = false;
};

/// One command. It describes its options as data, so that only main.cpp needs the parser.
class Command {
 public:
  virtual ~Command() = default;
  /// They point into this object.
  virtual std::vector<Option> options() = 0;
  /// Gives the exit status.
  virtual int run() = 0;
};

std::unique_ptr<Command> build_command();
std::unique_ptr<Command> run_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> profile_command();
std::unique_ptr<Command> compare_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> doctor_command();
std::unique_ptr<Command> simplify_command();
std::unique_ptr<Command> resolutions_command();

}  // namespace tempra::cli
