// Compiled kernels on disk. An entry holds its whole key and a checksum, and is put in place by a
// rename, so any number of processes may share the folder. Nothing here throws for a disk's sake:
// a cache that cannot be read or written only costs time.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace oarlock {

/// OARLOCK_CACHE_DIR, else `oarlock` in the user's cache folder, and `kernels` below that.
/// Empty if there is no such folder.
std::filesystem::path kernel_cache_folder();

/// Gives `load` the binary for `key`. If there is none, or it is damaged, or `load` throws
/// DeviceError on it, then `compile` makes it anew. The key names the compiler, its target and
/// options, and the source.
void load_or_compile(const std::string& key, const std::function<std::string()>& compile,
                     const std::function<void(const std::string&)>& load);

/// Removes the entries that were used longest ago, until the rest fit in `bytes`.
void prune_kernel_cache(std::uintmax_t bytes);

}  // namespace oarlock
