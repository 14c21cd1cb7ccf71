#include "daemon/poller.h"

#include <sys/epoll.h>

#include <system_error>

namespace isocache::daemon {
namespace {

// An error or a hang-up is reported whatever was asked for; this way, only once.
constexpr std::uint32_t kNoEvents = EPOLLONESHOT;

int Checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

}  // namespace

Poller::Watch::Watch(Poller& poller, int fd) : poller_(poller), fd_(fd) {
  Control(EPOLL_CTL_ADD, EPOLLIN);
}

Poller::Watch::~Watch() { epoll_ctl(poller_.epoll_.native_handle(), EPOLL_CTL_DEL, fd_, nullptr); }

void Poller::Watch::Control(int operation, std::uint32_t events) {
  epoll_event event{events, {this}};
  Checked(epoll_ctl(poller_.epoll_.native_handle(), operation, fd_, &event), "epoll_ctl");
  events_ = events;
}

Task<> Poller::Watch::Readable() { return Await(EPOLLIN); }
Task<> Poller::Watch::Writable() { return Await(EPOLLOUT); }

Task<> Poller::Watch::Await(std::uint32_t events) {
  if (events != events_) Control(EPOLL_CTL_MOD, events);
  const auto suspend = [this](Waiter waiter) {
    waiter_.emplace(std::move(waiter));
    ++poller_.waiters_;
    poller_.Arm();
  };
  return asio::async_initiate<decltype(kAwait), void()>(suspend, kAwait);
}

Poller::Poller(const Executor& io)
    : epoll_(io, Checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")) {}

// Only while somebody waits, or the I/O thread would never run out of work and end.
void Poller::Arm() {
  if (waiters_ == 0 || std::exchange(armed_, true)) return;
  epoll_.async_wait(decltype(epoll_)::wait_read, [this](const boost::system::error_code& closed) {
    if (!closed) ResumeReady();
  });
}

void Poller::ResumeReady() {
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(epoll_.native_handle(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    // Still alive: only its own coroutine ends a watch, and none is listed twice.
    Watch& watch = *static_cast<Watch*>(event.data.ptr);
    if (watch.waiter_) {
      Watch::Waiter resume = std::move(*watch.waiter_);
      watch.waiter_.reset();
      --waiters_;
      resume();
    } else if (watch.events_ != kNoEvents) {
      watch.Control(EPOLL_CTL_MOD, kNoEvents);
    }
  }
  armed_ = false;
  Arm();
}

}  // namespace isocache::daemon
