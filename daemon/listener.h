#pragma once

#include "daemon/config.h"

namespace isocache::daemon {

// Binds and listens, and returns the socket. Writes the port that was chosen back to the address.
// Throws std::runtime_error, naming the address.
int Listen(Address& address, unsigned socket_mode);

}  // namespace isocache::daemon
