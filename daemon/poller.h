// Waits on plain sockets. Asio tries every read before it waits, and between a client's requests
// that is a system call that finds nothing.
#pragma once

#include <optional>
#include <utility>
// Asio 1.81 needs <utility> first.
#include <boost/asio/posix/basic_stream_descriptor.hpp>

#include "daemon/async.h"

namespace isocache::daemon {

// For the I/O thread only. Ready sockets take turns, so no wait ends before the others' have.
class Poller {
 public:
  // One socket, on which one coroutine at a time may wait. A wait may end with nothing to do.
  class Watch {
   public:
    Watch(Poller& poller, int fd);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    Task<> Readable();
    Task<> Writable();

   private:
    friend class Poller;
    using Waiter = asio::async_result<asio::use_awaitable_t<Executor>, void()>::handler_type;
    Task<> Await(std::uint32_t events);
    void Control(int operation, std::uint32_t events);

    Poller& poller_;
    int fd_;
    std::uint32_t events_ = 0;
    std::optional<Waiter> waiter_;
  };

  explicit Poller(const Executor& io);
  Executor io() { return epoll_.get_executor(); }

 private:
  void Arm();
  void ResumeReady();

  asio::posix::basic_stream_descriptor<Executor> epoll_;
  std::size_t waiters_ = 0;
  bool armed_ = false;
};

}  // namespace isocache::daemon
