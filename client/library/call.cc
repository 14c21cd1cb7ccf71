#include "client/library/call.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <thread>

#include "client/library/hit.h"

namespace isocache::internal {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLongestWait{2000};
constexpr milliseconds kShortestWait{20};
constexpr milliseconds kReleaseTimeout{1000};
constexpr std::size_t kMaxNameBytes = 512;
constexpr const char* kGaveUp = "gave up waiting for another worker's compile";

std::string TextHeader(const std::string& name, std::string_view text) {
  std::size_t size = std::min(text.size(), kMaxNameBytes);
  while (size > 0 && size < text.size() && (text[size] & 0xc0) == 0x80) --size;
  return name + ": " + wire::PercentEncode(text.substr(0, size));
}

bool IsUnknownSpelling(const Response& response) {
  return response.status == 409 && response.Header("isocache-error") == "unknown-spelling";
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
  if (const std::string warning = wire::Printable(Text(response, "isocache-warning"));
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

void Call::LookUp(const std::string* path, bool will_compile) {
  const Mode mode = daemons_.options().mode;
  if (mode == Mode::kOff) {
    result_.outcome = Outcome::kOff;
    result_.message = "the mode is off";
    return;
  }
  try {
    Prepare();
    should_upload_ = will_compile && mode != Mode::kReadOnly;
    if (mode == Mode::kRefresh) {
      result_.outcome = Outcome::kMiss;
      return;
    }
    OnSomeDaemon([&] { LookUpHere(path, will_compile); });
  } catch (const Failure& failure) {
    result_.outcome = failure.outcome();
    // A daemon may be back, or the other worker stuck, by the time that the compile is done.
    should_upload_ &= failure.of_daemon() || failure.cause() == Cause::kBypassed ||
                      failure.cause() == Cause::kDeadline;
    Note(failure);
  }
}

void Call::LookUpHere(const std::string* path, bool will_compile) {
  const Options& options = daemons_.options();
  std::optional<Response> answer = Fetch({.path = EntryRoute(spelling_)}, path);
  if (!answer) return;
  const std::string first = answer->Header("isocache-result");
  if (answer->status != 200 &&
      (answer->status != 404 || (first != "absent" && first != "unknown-spelling"))) {
    throw answer->AsFailure();
  }
  // Asked now, since once this call holds the lease the answer is that it is being compiled.
  const std::string why = options.explain ? AskWhy().second : "";

  bool send_program = first == "unknown-spelling";
  int bad_hits = answer->status == 200 ? 1 : 0;
  std::string program_digest;
  for (;;) {
    Exchange exchange = WithTarget("POST", "/lookup/" + LevelName(options.level) + "/" + spelling_,
                                   {send_program ? program_ : std::string_view()});
    const Clock::time_point asked = Clock::now();
    const auto wait = std::min({std::chrono::ceil<milliseconds>(wait_deadline_ - asked),
                                kLongestWait, options.progress_timeout / 2});
    if (will_compile && wait.count() > 0) {
      exchange.headers.push_back("Isocache-Wait-Ms: " + std::to_string(wait.count()));
    }
    if (should_upload_) exchange.headers.emplace_back("Isocache-Want-Lease: 1");
    if (options.mode == Mode::kReadOnly) exchange.headers.emplace_back("Isocache-Read-Only: 1");
    if (!program_digest.empty()) exchange.headers.push_back("Isocache-Program: " + program_digest);

    answer = Fetch(std::move(exchange), path);
    if (!answer) return;
    const std::string verdict = answer->Header("isocache-result");
    if (answer->status == 200) {
      // A bad entry should be gone now that it is reported. If it comes again, it is there to stay.
      if (++bad_hits < 2) continue;
      result_.outcome = Outcome::kMiss;
      return;
    }
    if (answer->status == 404 && verdict == "miss") break;
    if (IsUnknownSpelling(*answer) && !send_program) {
      send_program = true;
      continue;
    }
    program_digest = answer->Header("isocache-program");
    if (answer->status != 202 || verdict != "pending" || !IsDigest(program_digest)) {
      throw answer->AsFailure();
    }
    // The last question goes without a wait, so that the daemon counts and explains the miss.
    if (asked >= wait_deadline_) throw Failure(Cause::kDeadline, kGaveUp);
    send_program = false;
    std::this_thread::sleep_until(asked + kShortestWait);
  }
  TakeMiss(*answer);
  if (!program_digest.empty() && lease_route_.empty() && Clock::now() >= wait_deadline_) {
    throw Failure(Cause::kDeadline, kGaveUp);
  }
  if (!why.empty()) {
    result_.message += (result_.message.empty() ? "" : "; ") + why;
    daemons_.Log("miss" + (request_.name.empty() ? "" : " on " + wire::Printable(request_.name)) +
                 ": " + why);
  }
}

std::optional<Response> Call::Fetch(Exchange exchange, const std::string* path) {
  Hit hit(target_digest_, path);
  exchange.on_body = [&](const Response& response, std::string_view piece) {
    hit.Append(response, piece);
  };
  Response response = Send(std::move(exchange));
  if (response.status != 200) return response;
  if (!hit.Finish(response)) {
    Reject(response, "corrupt", "a cached executable does not match its checksum");
    return response;
  }
  if (response.Header("isocache-checksum") == unloadable_checksum_) return response;
  if (!hit.Deliver(request_.load)) {
    unloadable_checksum_ = response.Header("isocache-checksum");
    Reject(response, "unloadable", "a cached executable would not load");
    return response;
  }
  result_ = {.ok = true,
             .outcome = Outcome::kHit,
             .executable = std::move(hit.bytes()),
             .provenance = std::move(hit.provenance())};
  return std::nullopt;
}

void Call::Reject(const Response& hit, const char* kind, const std::string& detail) {
  replace_ = true;
  result_.message = detail;
  daemons_.WarnOnce(kind, detail);
  // A report removes the entry, if the token allows.
  if (daemons_.options().mode == Mode::kReadOnly) return;
  const std::string report = boost::json::serialize(
      boost::json::object{{"kind", kind},
                          {"program", wire::Printable(hit.Header("isocache-program"))},
                          {"target", target_digest_},
                          {"checksum", hit.Header("isocache-checksum")},
                          {"detail", detail}});
  Send({.method = "POST", .path = "/reports", .content = {report}});
}

void Call::TakeMiss(const Response& response) {
  result_.outcome = Outcome::kMiss;
  if (response.Header("isocache-read-only") == "1") should_upload_ = false;
  const std::string lease = response.Header("isocache-lease");
  if (lease.empty()) return;
  const milliseconds lease_time(Number(response, "isocache-lease-ms"));
  if (lease_time.count() == 0) throw Failure(Cause::kBroken, "a lease came without its time");
  lease_route_ = "/v1/" + daemons_.options().ns + "/leases/" + wire::PercentEncode(lease);
  renewal_.emplace(*connection_, lease_route_, lease_time);
}

void Call::Upload(const Content& executable, milliseconds compile_time) {
  const std::string checksum = Sha256Hex(executable);
  if (renewal_) renewal_->Stop(deadline_);
  OnSomeDaemon([&] {
    // The look-up is what finds out whether a daemon may be sent this writer's bytecode.
    if (!request_.producer.empty() && !generic_text_ && lease_route_.empty()) {
      const Response probe = Send({.path = EntryRoute(std::string(spelling_.size(), '0'))});
      if (probe.status != 404) throw probe.AsFailure();
    }
    Exchange put = WithTarget("PUT", EntryRoute(spelling_), executable);
    put.headers.push_back("Isocache-Checksum: " + checksum);
    put.headers.push_back("Isocache-Compile-Ms: " +
                          std::to_string(std::max(compile_time, milliseconds(0)).count()));
    if (replace_) put.headers.emplace_back("Isocache-Replace: 1");
    Response response = Send(put);
    if (IsUnknownSpelling(response)) {
      response = Send({.method = "POST",
                       .path = "/programs/" + LevelName(daemons_.options().level),
                       .content = {program_}});
      if (response.status == 200 || response.status == 201) response = Send(put);
    }
    // A token that may only read still gets hits, so this is no reason to bypass the daemon.
    if (response.status == 403) throw Failure(Cause::kRefused, response.AsFailure().what());
    if (response.status != 200 && response.status != 201) throw response.AsFailure();
    result_.stored = response.status == 201;
    lease_route_.clear();
  });
}

void Call::UploadCompiled(const Content& executable, milliseconds compile_time) {
  deadline_ = After(request_.timeout.value_or(milliseconds::max()));
  try {
    Upload(executable, compile_time);
  } catch (const Failure& failure) {
    if (failure.cause() != Cause::kBypassed || result_.message.empty()) Note(failure);
  }
}

void Call::Put(const Content& executable, milliseconds compile_time) {
  const Mode mode = daemons_.options().mode;
  if (mode == Mode::kOff || mode == Mode::kReadOnly) {
    result_.outcome = Outcome::kOff;
    result_.message = mode == Mode::kOff ? "the mode is off" : "the mode is read-only";
    return;
  }
  try {
    Prepare();
    Upload(executable, compile_time);
    result_.ok = true;
    result_.outcome = result_.stored ? Outcome::kMiss : Outcome::kHit;
  } catch (const Failure& failure) {
    result_.outcome = failure.outcome();
    Note(failure);
  }
}

std::pair<std::string, std::string> Call::AskWhy() {
  const Response response =
      Send(WithTarget("POST", "/explain/" + LevelName(daemons_.options().level), {program_}));
  boost::json::error_code error;
  const boost::json::value answer = boost::json::parse(response.body, error);
  const auto* kind = answer.find_pointer("/class", error);
  const auto* message = answer.find_pointer("/message", error);
  if (response.status != 200 || kind == nullptr || !kind->is_string() || message == nullptr ||
      !message->is_string()) {
    throw response.AsFailure();
  }
  const std::string name = wire::Printable(kind->get_string());
  return {name, name + ": " + wire::Printable(message->get_string())};
}

void Call::Explain() {
  try {
    Prepare();
    OnSomeDaemon([&] {
      const auto [kind, line] = AskWhy();
      result_ = {.ok = true, .outcome = Outcome::kMiss, .message = line};
      if (kind == "hit") result_.outcome = Outcome::kHit;
      if (kind == "declined") result_.outcome = Outcome::kDeclined;
    });
  } catch (const Failure& failure) {
    result_.outcome = failure.outcome();
    Note(failure);
  }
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
