// What files.cpp needs of an operating system, beside MappedFile and advise_scattered_reads.
#pragma once

#include "oarlock/vectors/storage/files.h"

namespace oarlock::vectors {

[[noreturn]] void fail_on_file(const std::filesystem::path& path, std::error_code code);

struct Replacement {
  /// As the caller gave it, for errors.
  std::filesystem::path named;
  std::filesystem::path target;
  /// A new name in the target's folder.
  std::filesystem::path draft;
};

/// Writes the draft through to the disk, and renames it. If that fails, it removes the draft.
void replace_through_draft(const Replacement& paths,
                           const std::function<void(const ByteSink&)>& fill);

}  // namespace oarlock::vectors
