// One load generator for HTTP and Redis alike, so that a peer's client is not what gets measured.
//
//   load PORT REQUESTS CONNECTIONS MILLISECONDS PAUSE_US
//
// REQUESTS holds raw requests, each ended by a NUL. Every connection to 127.0.0.1:PORT keeps one
// in flight, and pauses between them. Prints one JSON object.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <fstream>
#include <iostream>
#include <string>
#include <system_error>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

struct Client {
  int fd = -1;
  Clock::time_point sent;
  std::string head;
  std::int64_t body_left = -1;  // until the head is whole
  bool answered = false;
};

int Check(long result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return static_cast<int>(result);
}

// What is still to come after `start`, or -1 if the head is not whole. Anything but a hit throws.
std::int64_t BytesLeft(std::string_view start) {
  const bool redis = start.starts_with('$');
  const std::size_t end = start.find(redis ? "\r\n" : "\r\n\r\n");
  if (end == std::string_view::npos) return -1;
  if (redis ? start[1] == '-' : !start.starts_with("HTTP/1.1 200")) {
    throw std::runtime_error("not a hit: " + std::string(start.substr(0, end)));
  }
  const std::size_t digits = redis ? 1 : start.find("Content-Length: ") + 16;
  return std::strtoll(&start[digits], nullptr, 10) + end + 4 - start.size();
}

class Load {
 public:
  Load(int port, const char* requests, int connections) : clients_(connections) {
    std::ifstream file(requests, std::ios::binary);
    for (std::string request; std::getline(file, request, '\0');) requests_.push_back(request);
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    for (Client& client : clients_) {
      client.fd = Check(socket(AF_INET, SOCK_STREAM, 0), "socket");
      Check(connect(client.fd, reinterpret_cast<const sockaddr*>(&address), sizeof address),
            "connect");
      epoll_event event{EPOLLIN, {&client}};
      Check(epoll_ctl(epoll_, EPOLL_CTL_ADD, client.fd, &event), "epoll_ctl");
    }
  }

  void Run(Clock::duration length, Clock::duration pause) {
    const Clock::time_point start = Clock::now();
    std::deque<std::pair<Clock::time_point, Client*>> resting;
    for (Client& client : clients_) Send(client);
    std::vector<epoll_event> events(256);
    while (Clock::now() < start + length) {
      const int count = Check(epoll_wait(epoll_, events.data(), 256, 1), "epoll_wait");
      for (int i = 0; i < count; ++i) {
        auto& client = *static_cast<Client*>(events[i].data.ptr);
        if (!Receive(client)) continue;
        if (pause == Clock::duration::zero()) {
          Send(client);
        } else {
          resting.emplace_back(Clock::now() + pause, &client);
        }
      }
      for (; !resting.empty() && resting.front().first <= Clock::now(); resting.pop_front()) {
        Send(*resting.front().second);
      }
    }
    Print(std::chrono::duration<double>(Clock::now() - start).count());
  }

 private:
  void Send(Client& client) {
    const std::string& request = requests_.at(sent_++ % requests_.size());
    client.head.clear();
    client.body_left = -1;
    client.sent = Clock::now();
    Check(write(client.fd, request.data(), request.size()), "write");
  }

  // True once the answer is whole.
  bool Receive(Client& client) {
    const int count = Check(read(client.fd, buffer_.data(), buffer_.size()), "read");
    if (count == 0) throw std::runtime_error("the server closed a connection");
    bytes_ += count;
    if (client.body_left >= 0) {
      client.body_left -= count;
    } else {
      const std::string_view received(buffer_.data(), count);
      client.body_left = BytesLeft(client.head.empty() ? received : client.head.append(received));
      if (client.body_left < 0 && client.head.empty()) client.head = received;
    }
    if (client.body_left != 0) return false;
    latencies_ms_.push_back(
        std::chrono::duration<float, std::milli>(Clock::now() - client.sent).count());
    return client.answered = true;
  }

  void Print(double seconds) {
    std::ranges::sort(latencies_ms_);
    std::cout << R"({"per_second": )" << latencies_ms_.size() / seconds << R"(, "gb_per_second": )"
              << bytes_ / seconds / 1e9 << R"(, "p99_ms": )"
              << latencies_ms_.at(latencies_ms_.size() * 99 / 100) << R"(, "unanswered": )"
              << std::ranges::count(clients_, false, &Client::answered) << "}\n";
  }

  std::vector<Client> clients_;
  std::vector<std::string> requests_;
  int epoll_ = Check(epoll_create1(0), "epoll_create1");
  std::string buffer_ = std::string(256 << 10, '\0');
  std::size_t sent_ = 0;
  std::uint64_t bytes_ = 0;
  std::vector<float> latencies_ms_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 6)
    throw std::invalid_argument("usage: load PORT REQUESTS CONNECTIONS MILLISECONDS PAUSE_US");
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  Load(std::stoi(argv[1]), argv[2], std::stoi(argv[3]))
      .Run(std::chrono::milliseconds(std::stoi(argv[4])),
           std::chrono::microseconds(std::stoi(argv[5])));
} catch (const std::exception& error) {
  std::cerr << "load: " << error.what() << '\n';
  return 1;
}
