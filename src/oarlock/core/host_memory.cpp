#include "oarlock/core/host_memory.h"

#include <new>

// The address sanitizer has to see each block by itself.
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
#define OARLOCK_HUGE_PAGES
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <list>
#include <mutex>
#include <vector>

#include "oarlock/core/stopwatch.h"
#endif

namespace oarlock {

#ifdef OARLOCK_HUGE_PAGES
namespace {

constexpr std::size_t kSmallestPooled = std::size_t{32} << 10;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kRegionBytes = std::size_t{128} << 20;
/// About the time of the 512 small faults that one huge page saves.
constexpr double kSlowFaultSeconds = 1.2e-3;

std::size_t round_up(std::size_t value, std::size_t unit) {
  return (value + unit - 1) / unit * unit;
}

/// One mapping, handed out first fit so that pages already touched are used again first.
class Region {
 public:
  Region(std::size_t bytes, bool may_use_small_pages) : mapped_(bytes + kHugePage) {
    blocks_.reserve(bytes > kRegionBytes ? 1 : bytes / kSmallestPooled);
    mapping_ = mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping_ == MAP_FAILED) throw std::bad_alloc();
    const auto address = reinterpret_cast<std::uintptr_t>(mapping_);
    begin_ = static_cast<char*>(mapping_) + (round_up(address, kHugePage) - address);
    end_ = begin_ + bytes;
    timed_until_ = may_use_small_pages ? begin_ : end_;
    madvise(begin_, bytes, MADV_HUGEPAGE);  // Only a hint: small pages work as well.
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { munmap(mapping_, mapped_); }

  /// Null if no gap is large enough.
  void* take(std::size_t bytes) {
    char* gap = begin_;
    auto next = blocks_.begin();
    for (; next != blocks_.end() && static_cast<std::size_t>(next->begin - gap) < bytes; ++next) {
      gap = next->end;
    }
    if (static_cast<std::size_t>(end_ - gap) < bytes) return nullptr;
    blocks_.insert(next, {gap, gap + bytes});
    if (gap + bytes > timed_until_) time_next_page(gap + bytes);
    return gap;
  }

  void give_back(const void* memory) {
    std::erase_if(blocks_, [&](const Block& block) { return block.begin == memory; });
  }

  bool holds(const void* memory) const { return memory >= begin_ && memory < end_; }
  bool empty() const { return blocks_.empty(); }

 private:
  /// A huge page can be the slower choice: when the kernel must compact memory for it, or when a
  /// hypervisor has taken the large free blocks back. Small pages then come from the fragments
  /// that are still at hand, which are enough for one region.
  void time_next_page(const char* in_use_until) {
    const Stopwatch watch;
    *static_cast<volatile char*>(timed_until_) = 0;
    if (watch.seconds() > kSlowFaultSeconds) {
      madvise(timed_until_, end_ - timed_until_, MADV_NOHUGEPAGE);
      timed_until_ = end_;
    } else {
      timed_until_ = begin_ + round_up(in_use_until - begin_, kHugePage);
    }
  }

  struct Block {
    char* begin;
    char* end;
  };
  std::size_t mapped_;
  void* mapping_ = nullptr;
  char* begin_ = nullptr;
  char* end_ = nullptr;
  char* timed_until_ = nullptr;
  std::vector<Block> blocks_;  // in use, by address
};

/// Regions go back to the system as soon as they are empty.
class RegionPool {
 public:
  /// Never destroyed, since static objects may free their arrays at any point of the exit.
  static RegionPool& instance() {
    static auto* const pool = new RegionPool;
    return *pool;
  }

  void* allocate(std::size_t bytes) {
    if (bytes > SIZE_MAX / 2) throw std::bad_alloc();
    bytes = round_up(bytes, kHostAlignment);
    const std::lock_guard lock(mutex_);
    for (Region& region : regions_) {
      if (void* memory = region.take(bytes)) return memory;
    }
    const bool is_first = regions_.empty() && bytes <= kRegionBytes;
    return regions_.emplace_back(std::max(bytes, kRegionBytes), is_first).take(bytes);
  }

  void release(void* memory) {
    const std::lock_guard lock(mutex_);
    const auto region = std::find_if(regions_.begin(), regions_.end(),
                                     [&](const Region& each) { return each.holds(memory); });
    region->give_back(memory);
    if (region->empty()) regions_.erase(region);
  }

 private:
  RegionPool() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  std::mutex mutex_;
  std::list<Region> regions_;
};

}  // namespace
#endif

void* allocate_host(std::size_t bytes) {
#ifdef OARLOCK_HUGE_PAGES
  if (bytes >= kSmallestPooled) return RegionPool::instance().allocate(bytes);
#endif
  return ::operator new (bytes, std::align_val_t{kHostAlignment});
}

void release_host(void* memory, [[maybe_unused]] std::size_t bytes) noexcept {
#ifdef OARLOCK_HUGE_PAGES
  if (bytes >= kSmallestPooled) {
    RegionPool::instance().release(memory);
    return;
  }
#endif
  ::operator delete (memory, std::align_val_t{kHostAlignment});
}

}  // namespace oarlock
