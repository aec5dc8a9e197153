#pragma once

#include <string>

namespace tempra {

/// An NVTX range in the domain "Tempra", for as long as this lives. It costs nothing unless a tool listens.
class TraceRange {
 public:
  explicit TraceRange(const char* name);
  explicit TraceRange(const std::string& name) : TraceRange(name.c_str()) {}
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
  ~TraceRange();  // NOLINT(performance-trivially-destructible): it is empty only without NVTX
};

}  // namespace tempra
