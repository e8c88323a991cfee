#include "oarlock/vectors/storage/files.h"

#include <random>

#include "oarlock/core/array.h"
#include "oarlock/vectors/storage/system_files.h"

namespace oarlock::vectors {
namespace {

/// Follows links, even one to a file that does not exist yet.
std::filesystem::path final_target(const std::filesystem::path& path) {
  constexpr int kMostLinks = 40;
  std::filesystem::path target = std::filesystem::absolute(path);
  for (int links = 0; std::filesystem::is_symlink(target); ++links) {
    if (links == kMostLinks) {
      fail_on_file(path, std::make_error_code(std::errc::too_many_symbolic_link_levels));
    }
    target = target.parent_path() / std::filesystem::read_symlink(target);
  }
  return target;
}

}  // namespace

void fail_on_file(const std::filesystem::path& path, std::error_code code) {
  throw std::filesystem::filesystem_error("cannot use the file", path, code);
}

SharedBytes map_file(const std::filesystem::path& path) { return MappedFile(path).content(); }

SharedBytes copy_bytes(std::span<const std::byte> bytes) {
  const auto copy = std::make_shared<Array<std::byte>>(bytes.begin(), bytes.end());
  return {*copy, copy};
}

void replace_file(const std::filesystem::path& path,
                  const std::function<void(const ByteSink&)>& fill) {
  if (path.empty()) fail_on_file(path, std::make_error_code(std::errc::no_such_file_or_directory));
  const std::filesystem::path target = final_target(path);
  std::random_device random;
  const std::filesystem::path draft =
      target.parent_path() / formatted(".oarlock-%08x%08x.tmp", random(), random());
  replace_through_draft({path, target, draft}, fill);
}

}  // namespace oarlock::vectors
