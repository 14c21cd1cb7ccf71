#pragma once

#include <memory>
#include <string>

#include "client/library/connection.h"

namespace isocache::internal {

// Renews a lease from a thread of its own, which has the use of `connection` until this ends.
class Renewal {
 public:
  Renewal(Connection& connection, const std::string& lease_path,
          std::chrono::milliseconds lease_time);
  Renewal(const Renewal&) = delete;
  Renewal& operator=(const Renewal&) = delete;
  ~Renewal();

  // Lets a renewal in flight finish until `deadline`: cutting it short closes the connection,
  // and so ends the lease.
  void Stop(Clock::time_point deadline);

 private:
  struct Worker;
  Connection& connection_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace isocache::internal
