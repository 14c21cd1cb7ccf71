#include "daemon/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <system_error>

namespace isocache::daemon {
namespace {

// The kernel lowers this to net.core.somaxconn.
constexpr int kBacklog = 65535;

int Check(int result, const Address& address) {
  if (result >= 0) return result;
  throw std::system_error(errno, std::generic_category(), "cannot listen on " + address.ToString());
}

int NewSocket(int family, const Address& address) {
  return Check(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), address);
}

int ListenOnPath(const Address& address, unsigned mode) {
  sockaddr_un where{.sun_family = AF_UNIX};
  address.path.copy(where.sun_path, sizeof where.sun_path - 1);
  const auto* generic = reinterpret_cast<const sockaddr*>(&where);
  const std::filesystem::path folder = std::filesystem::path(address.path).parent_path();
  if (std::error_code error; std::filesystem::create_directories(folder, error) && mode == 0600) {
    chmod(folder.c_str(), 0700);
  }
  // A killed daemon leaves its socket behind. One that answers, or any other file, stays.
  if (std::error_code error; std::filesystem::is_socket(address.path, error)) {
    const int probe = NewSocket(AF_UNIX, address);
    if (connect(probe, generic, sizeof where) != 0 && errno == ECONNREFUSED) unlink(where.sun_path);
    close(probe);
  }
  const int fd = NewSocket(AF_UNIX, address);
  Check(bind(fd, generic, sizeof where), address);
  // Nobody can connect before listen(), so the mode is never too wide.
  Check(chmod(where.sun_path, mode), address);
  return fd;
}

int ListenOnPort(Address& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  // "localhost" counts as loopback for access control, so it must not depend on a resolver.
  const std::string host = address.host == "localhost" ? "127.0.0.1" : address.host;
  if (const int error =
          getaddrinfo(host.c_str(), std::to_string(address.port).c_str(), &hints, &found)) {
    throw std::runtime_error("cannot listen on " + address.ToString() + ": " + gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(found, freeaddrinfo);
  const int fd = NewSocket(found->ai_family, address);
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  Check(bind(fd, found->ai_addr, found->ai_addrlen), address);
  // The port is in the same place in both families' addresses.
  sockaddr_in6 bound{};
  socklen_t size = sizeof bound;
  Check(getsockname(fd, reinterpret_cast<sockaddr*>(&bound), &size), address);
  address.port = ntohs(bound.sin6_port);
  return fd;
}

}  // namespace

int Listen(Address& address, unsigned socket_mode) {
  const int fd = address.path.empty() ? ListenOnPort(address) : ListenOnPath(address, socket_mode);
  Check(listen(fd, kBacklog), address);
  return fd;
}

}  // namespace isocache::daemon
