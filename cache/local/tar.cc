#include "cache/local/tar.h"

#include <archive.h>
#include <archive_entry.h>

namespace isocache::cache {
namespace {

constexpr int kBlockBytes = 128 << 10;

std::string ErrorOf(archive* tar) {
  const char* message = archive_error_string(tar);
  return message != nullptr ? message : "it is cut short or is not tar";
}

}  // namespace

TarWriter::TarWriter(const ByteSink& sink)
    : sink_(sink), tar_(archive_write_new(), archive_write_free) {
  if (!tar_) throw std::bad_alloc();
  const auto write = [](archive*, void* self, const void* bytes, size_t size) -> la_ssize_t {
    auto& writer = *static_cast<TarWriter*>(self);
    if (writer.thrown_) return -1;
    try {
      writer.sink_({static_cast<const char*>(bytes), size});
      return static_cast<la_ssize_t>(size);
    } catch (...) {  // no exception may pass through C
      writer.thrown_ = std::current_exception();
      return -1;
    }
  };
  archive_write_set_format_pax_restricted(tar_.get());
  archive_write_set_bytes_per_block(tar_.get(), kBlockBytes);
  archive_write_set_bytes_in_last_block(tar_.get(), 1);
  Require(archive_write_open(tar_.get(), this, nullptr, write, nullptr) == ARCHIVE_OK);
}

TarWriter::~TarWriter() {
  // Closing would otherwise pad an abandoned archive to look whole.
  if (!thrown_) thrown_ = std::make_exception_ptr(std::logic_error("the archive was abandoned"));
}

void TarWriter::Require(bool ok) {
  if (thrown_) std::rethrow_exception(thrown_);
  if (!ok) throw Error(Error::Code::kIo, "cannot write the archive: " + ErrorOf(tar_.get()));
}

void TarWriter::Begin(const std::string& name, std::uint64_t size) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                        archive_entry_free);
  if (!header) throw std::bad_alloc();
  archive_entry_set_pathname(header.get(), name.c_str());
  archive_entry_set_size(header.get(), static_cast<la_int64_t>(size));
  archive_entry_set_filetype(header.get(), AE_IFREG);
  archive_entry_set_perm(header.get(), 0600);
  Require(archive_write_header(tar_.get(), header.get()) == ARCHIVE_OK);
}

void TarWriter::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const la_ssize_t size = archive_write_data(tar_.get(), bytes.data(), bytes.size());
    Require(size > 0);
    bytes.remove_prefix(size);
  }
}

void TarWriter::Add(const std::string& name, std::string_view bytes) {
  Begin(name, bytes.size());
  Write(bytes);
}

void TarWriter::Close() { Require(archive_write_close(tar_.get()) == ARCHIVE_OK); }

TarReader::TarReader(const ByteSource& source)
    : source_(source),
      input_(kBlockBytes),
      output_(kBlockBytes),
      tar_(archive_read_new(), archive_read_free) {
  if (!tar_) throw std::bad_alloc();
  const auto read = [](archive*, void* self, const void** bytes) -> la_ssize_t {
    auto& reader = *static_cast<TarReader*>(self);
    try {
      *bytes = reader.input_.data();
      return static_cast<la_ssize_t>(reader.source_(reader.input_));
    } catch (...) {
      reader.thrown_ = std::current_exception();
      return -1;
    }
  };
  archive_read_support_format_tar(tar_.get());
  archive_read_support_filter_gzip(tar_.get());
  archive_read_support_filter_zstd(tar_.get());
  Require(archive_read_open(tar_.get(), this, nullptr, read, nullptr) == ARCHIVE_OK);
}

void TarReader::Refuse(const std::string& cause) const {
  std::string place = member_.name.substr(0, 100);
  for (char& c : place) c = c >= ' ' && c <= '~' ? c : '?';
  throw Error(
      Error::Code::kBadArchive,
      "bad archive, " + (place.empty() ? "at its start" : "at '" + place + "'") + ": " + cause);
}

void TarReader::Require(bool ok) {
  if (thrown_) std::rethrow_exception(thrown_);
  if (!ok) Refuse(ErrorOf(tar_.get()));
}

std::optional<TarReader::Member> TarReader::Next() {
  archive_entry* header = nullptr;
  const int result = archive_read_next_header(tar_.get(), &header);
  Require(result == ARCHIVE_OK || result == ARCHIVE_EOF);
  if (result == ARCHIVE_EOF) return std::nullopt;
  const char* name = archive_entry_pathname(header);
  member_ = {name != nullptr ? name : "", static_cast<std::uint64_t>(archive_entry_size(header))};
  if (archive_entry_filetype(header) != AE_IFREG || archive_entry_sparse_count(header) > 0) {
    Refuse("it is not a plain file");
  }
  return member_;
}

void TarReader::Read(const ByteSink& sink) {
  for (std::uint64_t left = member_.size; left > 0;) {
    const la_ssize_t size = archive_read_data(tar_.get(), output_.data(),
                                              std::min<std::uint64_t>(output_.size(), left));
    Require(size > 0);
    sink({output_.data(), static_cast<std::size_t>(size)});
    left -= size;
  }
}

std::string TarReader::ReadAll(std::uint64_t most) {
  if (member_.size > most) Refuse("it is larger than " + std::to_string(most) + " bytes");
  std::string bytes;
  Read([&](std::string_view more) { bytes += more; });
  return bytes;
}

}  // namespace isocache::cache
