#ifndef _WIN32

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "oarlock/vectors/storage/system_files.h"

namespace oarlock::vectors {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& path, int code = errno) {
  fail_on_file(path, {code, std::generic_category()});
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

void require_regular(const struct stat& facts, const fs::path& path) {
  if (!S_ISREG(facts.st_mode)) fail(path, S_ISDIR(facts.st_mode) ? EISDIR : ESPIPE);
}

void write_all(const Descriptor& file, std::span<const std::byte> bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.number(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail(path);
    bytes = bytes.subspan(std::max<ssize_t>(written, 0));
  }
}

}  // namespace

struct MappedFile::Handle {
  explicit Handle(fs::path name)
      : path(std::move(name)), file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (!file.is_open()) fail(path);
  }

  fs::path path;
  Descriptor file;
};

MappedFile::MappedFile(const fs::path& path)
    : handle_(std::make_shared<Handle>(path)), first_stamp_(stamp()) {
  const std::size_t size = first_stamp_.bytes;
  if (size == 0) return;
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, handle_->file.number(), 0);
  if (start == MAP_FAILED) fail(path);
  content_ = {{static_cast<const std::byte*>(start), size},
              std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); })};
}

FileStamp MappedFile::stamp() const {
  constexpr std::uint64_t kNanoseconds = 1'000'000'000;
  struct stat facts {};
  if (fstat(handle_->file.number(), &facts) != 0) fail(handle_->path);
  require_regular(facts, handle_->path);
#ifdef __APPLE__
  const timespec time = facts.st_mtimespec;
#else
  const timespec time = facts.st_mtim;
#endif
  return {static_cast<std::uint64_t>(facts.st_size),
          static_cast<std::int64_t>(time.tv_sec * kNanoseconds + time.tv_nsec)};
}

void advise_scattered_reads(std::span<const std::byte> bytes) {
  const std::size_t into_page = reinterpret_cast<std::uintptr_t>(bytes.data()) % getpagesize();
  madvise(const_cast<std::byte*>(bytes.data()) - into_page, bytes.size() + into_page, MADV_RANDOM);
}

void replace_through_draft(const Replacement& paths,
                           const std::function<void(const ByteSink&)>& fill) {
  const fs::path& path = paths.named;
  const fs::path& target = paths.target;
  const fs::path& draft = paths.draft;
  struct stat old {};
  const bool exists = stat(target.c_str(), &old) == 0;
  if (exists) require_regular(old, path);

  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.is_open()) fail(path);
  try {
    if (exists) fchmod(file.number(), old.st_mode & 0777);
    fill([&](std::span<const std::byte> bytes) { write_all(file, bytes, path); });
    if (fsync(file.number()) != 0 || rename(draft.c_str(), target.c_str()) != 0) fail(path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
  const Descriptor folder(open(target.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.is_open()) fsync(folder.number());
}

}  // namespace oarlock::vectors

#endif
