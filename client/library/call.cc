// What a call's steps share: its key, the choice of a daemon, and the end of its lease.
#include "client/library/call.h"

#include <algorithm>

#include "client/library/files.h"
#include "client/wire/wire.h"

namespace isocache::internal {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kReleaseTimeout{1000};
constexpr std::size_t kMaxNameBytes = 512;

std::string TextHeader(const std::string& name, std::string_view text) {
  std::size_t size = std::min(text.size(), kMaxNameBytes);
  while (size > 0 && size < text.size() && (text[size] & 0xc0) == 0x80) --size;
  return name + ": " + wire::PercentEncode(text.substr(0, size));
}

}  // namespace

Call::~Call() {
  ReleaseLease();
  if (connection_) daemons_.GiveBack(order_[position_], std::move(connection_));
}

void Call::Prepare() {
  deadline_ = After(request_.timeout.value_or(milliseconds::max()));
  const Options& options = daemons_.options();
  const std::vector<Address>& addresses = daemons_.addresses();
  if (request_.target.fields().empty()) {
    throw Failure(Cause::kLocal, "the target is empty: name at least the compiler and its version");
  }
  Target target = request_.target;
  if (!options.target_extra.empty()) {
    // Overwriting the caller's own "extra" would merge targets that it tells apart.
    const auto own = target.fields().find("extra");
    target.Set("extra",
               (own != target.fields().end() ? own->second + "\n" : "") + options.target_extra);
  }
  target_line_ = wire::TargetToJson(target) + "\n";
  if (target_line_.size() > wire::kMaxTargetBytes) {
    throw Failure(Cause::kLocal, "the target is larger than the limit of 1 MiB");
  }
  target_digest_ = wire::ToHex(target.digest());
  order_ = PreferenceOrder(addresses, options.ns, target_digest_);
  replace_ = options.mode == Mode::kRefresh;
  wait_deadline_ = After(options.wait_timeout);
}

void Call::Note(const Failure& failure) {
  if (!result_.message.empty()) result_.message += "; ";
  result_.message += failure.what();
  switch (failure.cause()) {
    case Cause::kLocal:
    case Cause::kDeadline:
    case Cause::kRefused:
      daemons_.WarnOnce(failure.what(), failure.what());
      break;
    case Cause::kDeclined:
    case Cause::kSendText:
      if (daemons_.options().explain) daemons_.Log(std::string("declined: ") + failure.what());
      break;
    default:
      break;  // A daemon's failure has had its warning.
  }
}

void Call::WithTextIfAsked(const std::function<void()>& step) {
  const bool has_text = request_.generic_text && !request_.producer.empty();
  for (;;) {
    if (has_text && !generic_text_ && daemons_.WantsText()) {
      generic_text_ = request_.generic_text();
      spelling_.clear();
    }
    program_ = generic_text_ ? *generic_text_ : request_.program;
    if (spelling_.empty()) spelling_ = Sha256Hex({program_});
    try {
      step();
      return;
    } catch (const Failure& failure) {
      if (failure.cause() != Cause::kSendText || !has_text || generic_text_) throw;
      daemons_.NoteWantsText();
    }
  }
}

void Call::OnSomeDaemon(const std::function<void()>& step) {
  std::optional<Failure> last;
  for (; position_ < order_.size(); ++position_) {
    const std::size_t daemon = order_[position_];
    if (const auto reason = daemons_.Bypassed(daemon)) {
      if (!last) last = Failure(Cause::kBypassed, "bypassed after a failure: " + *reason);
    } else {
      try {
        if (!connection_) connection_ = daemons_.Take(daemon);
        WithTextIfAsked(step);
        daemons_.NoteSuccess(daemon);
        return;
      } catch (const Failure& failure) {
        if (!failure.of_daemon()) throw;
        const std::string address = wire::Printable(daemons_.addresses()[daemon].text);
        last = Failure(failure.cause(), address + ": " + failure.what());
        daemons_.NoteFailure(daemon, last->what());
      }
    }
    connection_.reset();
    lease_route_.clear();
  }
  position_ = 0;
  throw Failure(*last);
}

Response Call::Send(Exchange exchange) {
  exchange.path = "/v1/" + daemons_.options().ns + exchange.path;
  exchange.deadline = deadline_;
  exchange.cancelled = request_.cancelled;
  if (!request_.producer.empty() && !generic_text_) {
    exchange.headers.push_back("Isocache-Producer: " + wire::Printable(request_.producer));
  }
  Response response = connection_->Send(exchange);
  if (const std::string warning = wire::Printable(response.Text("isocache-warning"));
      !warning.empty()) {
    daemons_.WarnOnce(warning, warning);
  }
  return response;
}

Exchange Call::WithTarget(std::string method, const std::string& route, Content content) const {
  Exchange exchange{
      .method = std::move(method), .path = route, .first_line = target_line_, .content = content};
  exchange.headers.push_back(TextHeader("Isocache-Writer", daemons_.writer()));
  if (!request_.name.empty())
    exchange.headers.push_back(TextHeader("Isocache-Name", request_.name));
  return exchange;
}

std::string Call::EntryRoute(const std::string& spelling) const {
  return "/entries/" + LevelName(daemons_.options().level) + "/" + spelling + "/" + target_digest_;
}

void Call::ReleaseLease() {
  renewal_.reset();
  if (lease_route_.empty()) return;
  try {
    const Exchange release{
        .method = "DELETE",
        .path = lease_route_,
        .deadline = After(std::min(kReleaseTimeout, request_.timeout.value_or(kReleaseTimeout)))};
    if (connection_->Send(release).status != 204) connection_.reset();
  } catch (const std::exception&) {
    connection_.reset();  // which ends the lease as well
  }
}

}  // namespace isocache::internal
