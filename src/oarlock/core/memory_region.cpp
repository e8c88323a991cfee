#include "oarlock/core/memory_region.h"

#ifdef __linux__
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <new>
#include <utility>

#include "oarlock/core/stopwatch.h"

namespace oarlock {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
/// A job that needs no more than this gains nothing from huge pages.
constexpr std::size_t kSmallJob = 2 * kHugePage;
constexpr std::size_t kFaultPiece = std::size_t{128} << 10;
constexpr std::ptrdiff_t kLookAhead = std::ptrdiff_t{16} << 20;
/// MADV_POPULATE_WRITE, which older headers lack. Kernels before 5.14 refuse it, to no harm.
constexpr int kPopulate = 23;
/// About the time of the 512 small faults that one huge page saves.
constexpr double kSlowFaultSeconds = 1.2e-3;

std::size_t whole_pages(std::size_t bytes) {
  return (bytes + kHugePage - 1) / kHugePage * kHugePage;
}

}  // namespace

MemoryRegion::MemoryRegion(std::size_t bytes, bool may_use_small_pages)
    : mapped_(bytes + kHugePage) {
  mapping_ = mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  const auto address = reinterpret_cast<std::uintptr_t>(mapping_);
  begin_ = static_cast<char*>(mapping_) + (whole_pages(address) - address);
  end_ = begin_ + bytes;
  char* const first_huge = may_use_small_pages ? begin_ + kSmallJob : begin_;
  timed_until_ = may_use_small_pages ? first_huge : end_;
  madvise(first_huge, end_ - first_huge, MADV_HUGEPAGE);  // Only a hint: small pages work as well.
}

MemoryRegion::~MemoryRegion() { munmap(mapping_, mapped_); }

void* MemoryRegion::take(std::size_t bytes) {
  char* gap = begin_;
  auto next = blocks_.begin();
  for (; next != blocks_.end() && static_cast<std::size_t>(next->begin - gap) < bytes; ++next) {
    gap = next->end;
  }
  if (static_cast<std::size_t>(end_ - gap) < bytes) return nullptr;
  blocks_.insert(next, {gap, gap + bytes});
  highest_used_ = std::max(highest_used_, gap + bytes);
  if (gap + bytes > timed_until_) time_next_page(gap + bytes);
  return gap;
}

void MemoryRegion::give_back(const void* memory) {
  std::erase_if(blocks_, [&](const Block& block) { return block.begin == memory; });
}

void MemoryRegion::drop_unused_pages() {
  const auto drop = [&](const char* from, const char* to) {
    const std::size_t first = whole_pages(from - begin_);
    const std::size_t last = (to - begin_) / kHugePage * kHugePage;
    if (first < last) madvise(begin_ + first, last - first, MADV_DONTNEED);
  };
  const char* gap = begin_;
  for (const Block& block : blocks_) drop(std::exchange(gap, block.end), block.begin);
  drop(gap, end_);
}

/// A huge page can be the slower choice: when the kernel must compact memory for it, or when a
/// hypervisor has taken the large free blocks back. Small pages then come from the fragments that
/// are still at hand, which are about enough for one region.
void MemoryRegion::time_next_page(const char* in_use_until) {
  const Stopwatch watch;
  *static_cast<volatile char*>(timed_until_) = 0;
  if (watch.seconds() > kSlowFaultSeconds) {
    madvise(timed_until_, end_ - timed_until_, MADV_NOHUGEPAGE);
    faulted_until_ = timed_until_;
    timed_until_ = end_;
  } else {
    timed_until_ = begin_ + whole_pages(in_use_until - begin_);
  }
}

std::span<char> MemoryRegion::claim_pages_to_fault() {
  if (faulted_until_ == nullptr || faulted_until_ == end_) return {};
  // A job that has taken this much is likely to take some more.
  const std::ptrdiff_t used = highest_used_ - begin_;
  if (faulted_until_ - begin_ > used + std::min(used, kLookAhead)) return {};
  return {std::exchange(faulted_until_, faulted_until_ + kFaultPiece), kFaultPiece};
}

void MemoryRegion::fault_in(std::span<char> pages) {
  madvise(pages.data(), pages.size(), kPopulate);
}

}  // namespace oarlock
#endif
