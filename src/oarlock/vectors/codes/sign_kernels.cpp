#include "oarlock/vectors/codes/sign_kernels.h"

#include <bit>
#include <cmath>
#include <cstring>

// Highway compiles this file once for each SIMD target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "oarlock/vectors/codes/sign_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::vectors::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
constexpr std::size_t kLanes = hn::MaxLanes(Floats());
constexpr std::size_t kPatterns = 16;
/// The entries of so many bytes of a table add up to less than 2^16.
constexpr std::size_t kBytesInSum = 256 * kPatterns;

using Sums = std::array<std::uint16_t, kBlockSlots>;

HWY_INLINE float sum_of(hn::Vec<Floats> lanes) {
  return hn::GetLane(hn::SumOfLanes(Floats(), lanes));
}

HWY_INLINE std::uint32_t bits_of(hn::Mask<Floats> mask) {
  std::array<std::uint8_t, 8> bits{};
  hn::StoreMaskBits(Floats(), mask, bits.data());
  return static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(bits));
}

void set_slot(const Edge& edge, Index item, std::size_t slot, std::uint8_t* block) {
  const Floats tag;
  auto squares = hn::Zero(tag);
  auto magnitudes = hn::Zero(tag);
  auto centre_by_signs = hn::Zero(tag);
  auto centre_by_edge = hn::Zero(tag);
  std::uint8_t* byte = block + sizeof(SignTerms) + 2 * (slot % 8) + slot / 8 % 2;
  const unsigned shift = slot < kBlockSlots / 2 ? 0 : 4;
  for (std::size_t start = 0; start < edge.width; start += 16) {
    std::uint32_t signs = 0;
    for (std::size_t lane = 0; lane < 16; lane += kLanes) {
      const auto centre = hn::LoadU(tag, edge.centre + start + lane);
      const auto step = hn::Sub(hn::LoadU(tag, edge.row + start + lane), centre);
      const auto is_positive = hn::Gt(step, hn::Zero(tag));
      signs |= bits_of(is_positive) << lane;
      squares = hn::MulAdd(step, step, squares);
      magnitudes = hn::Add(magnitudes, hn::Abs(step));
      centre_by_signs =
          hn::Add(centre_by_signs, hn::IfThenElse(is_positive, centre, hn::Neg(centre)));
      if (edge.origin != nullptr) {
        const auto uncentred = hn::Add(centre, hn::LoadU(tag, edge.origin + start + lane));
        centre_by_edge = hn::MulAdd(uncentred, step, centre_by_edge);
      }
    }
    for (int group = 0; group < 4; ++group, byte += kPatterns, signs >>= 4) {
      *byte = (*byte & ~(0xFU << shift)) | (signs & 0xFU) << shift;
    }
  }
  auto& terms = *reinterpret_cast<SignTerms*>(block);
  const float magnitude = sum_of(magnitudes);
  const float own = edge.origin != nullptr ? -sum_of(centre_by_edge) : sum_of(squares) / 2;
  terms.factor[slot] = magnitude > 0 ? sum_of(squares) / magnitude : 0;
  terms.bias[slot] = own + terms.factor[slot] * sum_of(centre_by_signs);
  terms.item[slot] = item;
}

/// For each of a group's coordinates, 1 in the patterns where its sign is positive.
constexpr std::array<std::array<float, kPatterns>, 4> pattern_bits() {
  std::array<std::array<float, kPatterns>, 4> bits{};
  for (std::size_t k = 0; k < 4; ++k) {
    for (std::size_t pattern = 0; pattern < kPatterns; ++pattern) {
      bits[k][pattern] = static_cast<float>(pattern >> k & 1);
    }
  }
  return bits;
}

void make_table(const float* query, std::size_t width, SignTable& table) {
  HWY_ALIGN static constexpr auto kBits = pattern_bits();
  const Floats tag;
  const hn::Rebind<std::uint8_t, Floats> bytes;
  float widest = 0;
  for (std::size_t at = 0; at < width; at += 4) {
    widest = std::max(widest, (std::abs(query[at]) + std::abs(query[at + 1])) +
                                  (std::abs(query[at + 2]) + std::abs(query[at + 3])));
  }
  // An entry is half of q.s, from its middle, in steps.
  constexpr float kMiddle = 127.5F;
  const auto groups = static_cast<float>(width) / 4;
  table.step = widest / kMiddle;
  table.offset = -widest * groups;
  table.noise = table.step * std::sqrt(groups / 12);
  table.entries.resize(4 * width);
  std::uint8_t* const entries = table.entries.data();
  const float inverse = std::isnormal(table.step) ? 1 / table.step : 0;
  for (std::size_t lane = 0; lane < kPatterns; lane += kLanes) {
    hn::Vec<Floats> signs[4];
    for (std::size_t k = 0; k < 4; ++k) {
      signs[k] = hn::MulSub(hn::Load(tag, &kBits[k][lane]), hn::Set(tag, 2 * inverse),
                            hn::Set(tag, inverse));
    }
    for (std::size_t at = 0; at < width; at += 4) {
      auto sums = hn::Set(tag, kMiddle);
      for (std::size_t k = 0; k < 4; ++k) {
        sums = hn::MulAdd(signs[k], hn::Set(tag, query[at + k]), sums);
      }
      hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(sums)), bytes, entries + 4 * at + lane);
    }
  }
}

#if HWY_TARGET == HWY_SCALAR

void look_up(const std::uint8_t* entries, const std::uint8_t* codes, const std::uint8_t* /*next*/,
             std::size_t size, Sums& sums) {
  sums.fill(0);
  for (std::size_t at = 0; at < size; at += kPatterns) {
    for (std::size_t slot = 0; slot < kBlockSlots / 2; ++slot) {
      const std::uint8_t code = codes[at + 2 * (slot % 8) + slot / 8];
      sums[slot] += entries[at + (code & 0xF)];
      sums[slot + kBlockSlots / 2] += entries[at + (code >> 4)];
    }
  }
}

#else

/// Stores the sum of a vector's 128-bit parts.
template <class Tag>
HWY_INLINE void store_folded(Tag tag, hn::Vec<Tag> sums, std::uint16_t* to) {
  if constexpr (hn::MaxLanes(Tag()) == 8) {
    hn::StoreU(sums, tag, to);
  } else {
    const hn::Half<Tag> half;
    store_folded(half, hn::Add(hn::LowerHalf(half, sums), hn::UpperHalf(half, sums)), to);
  }
}

HWY_INLINE void look_up(const std::uint8_t* entries, const std::uint8_t* codes,
                        const std::uint8_t* next, std::size_t size, Sums& sums) {
  const hn::CappedTag<std::uint8_t, 64> bytes;
  const hn::Repartition<std::uint16_t, decltype(bytes)> words;
  const auto low_half = hn::Set(bytes, 0xF);
  // Whole words are added, and their high bytes apart, from which the low bytes' sums follow.
  hn::Vec<decltype(words)> whole[2] = {hn::Zero(words), hn::Zero(words)};
  hn::Vec<decltype(words)> high[2] = {hn::Zero(words), hn::Zero(words)};
  for (std::size_t at = 0; at < size; at += hn::Lanes(bytes)) {
    __builtin_prefetch(next + at, 0, 2);
    const auto table = hn::Load(bytes, entries + at);
    const auto both = hn::Load(bytes, codes + at);
    const auto shifted = hn::BitCast(bytes, hn::ShiftRight<4>(hn::BitCast(words, both)));
    for (std::size_t half = 0; half < 2; ++half) {
      const auto patterns = hn::And(half == 0 ? both : shifted, low_half);
      const auto found = hn::BitCast(words, hn::TableLookupBytes(table, patterns));
      whole[half] = hn::Add(whole[half], found);
      high[half] = hn::Add(high[half], hn::ShiftRight<8>(found));
    }
  }
  for (std::size_t half = 0; half < 2; ++half) {
    store_folded(words, hn::Sub(whole[half], hn::ShiftLeft<8>(high[half])), &sums[16 * half]);
    store_folded(words, high[half], &sums[16 * half + 8]);
  }
}

#endif

std::uint32_t estimate(const SignTable& table, const std::uint8_t* block, const std::uint8_t* next,
                       float centre_gap, float margin, float limit, float* gaps) {
  const Floats tag;
  const hn::RebindToSigned<Floats> integers;
  const hn::Rebind<std::uint16_t, Floats> words;
  constexpr std::size_t kVectors = kBlockSlots / kLanes;
  hn::Vec<decltype(integers)> totals[kVectors];
  for (auto& total : totals) total = hn::Zero(integers);
  const std::size_t size = table.entries.size();
  for (std::size_t at = 0; at < sizeof(SignTerms); at += kHostAlignment) {
    __builtin_prefetch(next + at, 0, 2);
  }
  for (std::size_t at = 0; at < size; at += kBytesInSum) {
    HWY_ALIGN Sums sums;
    look_up(&table.entries[at], block + sizeof(SignTerms) + at, next + sizeof(SignTerms) + at,
            std::min(kBytesInSum, size - at), sums);
    for (std::size_t k = 0; k < kVectors; ++k) {
      totals[k] = hn::Add(totals[k], hn::PromoteTo(integers, hn::Load(words, &sums[k * kLanes])));
    }
  }
  const SignTerms& terms = terms_of(block);
  std::uint32_t kept = 0;
  for (std::size_t k = 0; k < kVectors; ++k) {
    const std::size_t slot = k * kLanes;
    const auto products = hn::MulAdd(hn::ConvertTo(tag, totals[k]), hn::Set(tag, table.step),
                                     hn::Set(tag, table.offset + margin));
    const auto start = hn::Add(hn::Load(tag, &terms.bias[slot]), hn::Set(tag, centre_gap));
    auto found = hn::NegMulAdd(hn::Load(tag, &terms.factor[slot]), products, start);
    found = hn::IfThenElse(hn::Eq(found, found), found, hn::Neg(hn::Inf(tag)));
    hn::StoreU(found, tag, gaps + slot);
    kept |= bits_of(hn::Le(found, hn::Set(tag, limit))) << slot;
  }
  return kept;
}

std::size_t lowest(const float* gaps) {
  const Floats tag;
  constexpr std::size_t kHalf = kGapsInGroup / 2;
  hn::Vec<Floats> least[2] = {hn::Inf(tag), hn::Inf(tag)};
  for (std::size_t at = 0; at < kHalf; at += kLanes) {
    least[0] = hn::Min(least[0], hn::Load(tag, gaps + at));
    least[1] = hn::Min(least[1], hn::Load(tag, gaps + kHalf + at));
  }
  const auto wanted = hn::MinOfLanes(tag, hn::Min(least[0], least[1]));
  const std::size_t first = bits_of(hn::Eq(least[0], wanted)) == 0 ? kHalf : 0;
  std::uint64_t found = 0;
  for (std::size_t at = 0; at < kHalf; at += kLanes) {
    found |= std::uint64_t{bits_of(hn::Eq(hn::Load(tag, gaps + first + at), wanted))} << at;
  }
  return first + std::countr_zero(found) % kHalf;
}

}  // namespace

const SignKernels* sign_table() {
  static constexpr SignKernels kTable{set_slot, make_table, estimate, lowest};
  return &kTable;
}

}  // namespace oarlock::vectors::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::vectors {

HWY_EXPORT(sign_table);

const SignKernels& sign_kernels() { return *HWY_DYNAMIC_DISPATCH(sign_table)(); }

void clear_block(std::size_t width, std::uint8_t* block) {
  std::memset(block, 0, block_bytes(width));
  auto& terms = *reinterpret_cast<SignTerms*>(block);
  terms.bias.fill(std::numeric_limits<float>::infinity());
  terms.item.fill(kNone);
}

}  // namespace oarlock::vectors
#endif
