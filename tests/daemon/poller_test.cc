#include "daemon/poller.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

namespace isocache::daemon {
namespace {

// A watched socket and its peer.
class Pair {
 public:
  explicit Pair(Poller& poller) {
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds_.data()), 0);
    watch_.emplace(poller, fds_[0]);
  }
  Pair(const Pair&) = delete;
  Pair& operator=(const Pair&) = delete;
  ~Pair() {
    watch_.reset();
    for (const int fd : fds_) close(fd);
  }

  int watched() const { return fds_[0]; }
  int peer() const { return fds_[1]; }
  int wakes() const { return wakes_; }
  void PeerSends() const { EXPECT_EQ(send(peer(), "x", 1, 0), 1); }

  Task<> AwaitReadable(int times = 1) {
    for (int i = 0; i < times; ++i, ++wakes_) co_await watch_.value().Readable();
  }
  Task<> AwaitWritable() {
    co_await watch_.value().Writable();
    ++wakes_;
  }

 private:
  std::array<int, 2> fds_{};
  std::optional<Poller::Watch> watch_;
  int wakes_ = 0;
};

class PollerTest : public testing::Test {
 protected:
  // False if the I/O thread would never come to rest.
  bool Settles() {
    io_.restart();
    for (int step = 0; step < 10'000; ++step) {
      if (io_.poll_one() == 0) return true;
    }
    return false;
  }
  void Start(Task<> task) { Spawn(io_.get_executor(), std::move(task)); }

  asio::io_context io_;
  Poller poller_{io_.get_executor()};
};

TEST_F(PollerTest, AWaitLastsUntilThereAreBytesAndThenLeavesNoWork) {
  Pair pair(poller_);
  Start(pair.AwaitReadable());
  ASSERT_TRUE(Settles());
  EXPECT_EQ(pair.wakes(), 0);
  EXPECT_FALSE(io_.stopped());
  pair.PeerSends();
  ASSERT_TRUE(Settles());
  EXPECT_EQ(pair.wakes(), 1);
  EXPECT_TRUE(io_.stopped());
}

TEST_F(PollerTest, AWriterWaitsForRoomAndNotForBytes) {
  Pair pair(poller_);
  std::array<char, 4096> bytes{};
  while (send(pair.watched(), bytes.data(), bytes.size(), 0) > 0) continue;
  pair.PeerSends();
  Start(pair.AwaitWritable());
  ASSERT_TRUE(Settles());
  EXPECT_EQ(pair.wakes(), 0);
  while (recv(pair.peer(), bytes.data(), bytes.size(), 0) > 0) continue;
  ASSERT_TRUE(Settles());
  EXPECT_EQ(pair.wakes(), 1);
}

TEST_F(PollerTest, WhatHappensWhileNobodyWaitsCostsNothingAndIsNotLost) {
  Pair quiet(poller_);
  Pair early(poller_);
  Pair gone(poller_);
  Start(quiet.AwaitReadable());
  early.PeerSends();
  shutdown(gone.peer(), SHUT_RDWR);
  ASSERT_TRUE(Settles());

  Start(early.AwaitReadable());
  Start(gone.AwaitReadable());
  ASSERT_TRUE(Settles());
  EXPECT_EQ(early.wakes(), 1);
  EXPECT_EQ(gone.wakes(), 1);
  EXPECT_EQ(quiet.wakes(), 0);
  quiet.PeerSends();
  ASSERT_TRUE(Settles());
}

TEST_F(PollerTest, SocketsThatAreAlwaysReadyTakeTurns) {
  constexpr int kTurns = 20;
  std::list<Pair> pairs;
  for (int i = 0; i < 200; ++i) Start(pairs.emplace_back(poller_).AwaitReadable(kTurns));
  ASSERT_TRUE(Settles());
  for (const Pair& pair : pairs) pair.PeerSends();
  while (pairs.front().wakes() < kTurns) ASSERT_EQ(io_.poll_one(), 1);
  for (const Pair& pair : pairs) EXPECT_GE(pair.wakes(), kTurns - 1);
  ASSERT_TRUE(Settles());
}

}  // namespace
}  // namespace isocache::daemon
