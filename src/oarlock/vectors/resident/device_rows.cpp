#include "oarlock/vectors/resident/device_rows.h"

#include <cmath>

#include "oarlock/device/backend.h"
#include "oarlock/vectors/gpu/operand.h"
#include "oarlock/vectors/host_rows.h"
#include "oarlock/vectors/random.h"

namespace oarlock::vectors {
namespace {

/// The power of two that makes a typical row about 1 long, once it is centred.
float scale_about(std::span<const float> centre, FloatMatrix rows, bool is_normalized) {
  constexpr std::size_t kSampled = 64;
  std::vector<double> spreads;
  for (const Index row : Random().sample(rows.size, kSampled)) {
    double length = 0;
    for (const double value : std::span(rows[row], rows.dimension)) length += value * value;
    const double weight = is_normalized && length > 0 ? 1 / std::sqrt(length) : 1;
    double squares = 0;
    for (std::size_t at = 0; at < rows.dimension; ++at) {
      squares += std::pow(weight * rows[row][at] - centre[at], 2);
    }
    if (squares > 0 && std::isfinite(squares)) spreads.push_back(std::sqrt(squares));
  }
  if (spreads.empty()) return 1;
  std::ranges::sort(spreads);
  return std::ldexp(1.0F, std::clamp(-std::ilogb(spreads[spreads.size() / 2]), -100, 100));
}

}  // namespace

Frame::Frame(Stream& stream, Metric by, FloatMatrix rows)
    : device(stream.device()),
      metric(by),
      dimension(rows.dimension),
      words(record_words(dimension) - kRecordTerms) {
  const bool is_normalized = metric == Metric::kCosine;
  const Rows all = Rows::dense({rows.data, rows.size * dimension}, dimension);
  const Array<float> middle =
      has_centre(metric) ? sample_centre(all.matrix(), is_normalized) : Array<float>(dimension, 0);
  scale = scale_about(middle, rows, is_normalized);
  centre = stream.upload(middle);
}

std::size_t record_words(std::size_t dimension) {
  return kRecordTerms + 8 * pieces_of(dimension, 32);
}

std::size_t resident_bytes(std::size_t dimension) {
  return sizeof(Word) * (dimension + record_words(dimension));
}

std::size_t most_rows_at_once(const Device& device, std::size_t dimension) {
  const DeviceInfo& info = device.backend().info();
  const std::size_t words = std::min(info.largest_argument, info.largest_buffer) / sizeof(Word);
  // Kernels count the words of records in 32 bits.
  const std::size_t addressed = std::numeric_limits<Word>::max() / record_words(dimension);
  return std::min(words / std::max(dimension, record_words(dimension)), addressed);
}

RowsView RowsView::slice(Block block) const {
  const std::size_t width = record_words(dimension);
  return {values.slice(block.first * dimension, block.count * dimension),
          records.slice(block.first * width, block.count * width), block.count, dimension};
}

DeviceRows::DeviceRows(const Frame& frame, std::size_t capacity)
    : frame_(&frame), records_(frame.device, capacity * record_words(frame.dimension)) {
  const auto values = std::make_shared<Buffer<float>>(frame.device, capacity * frame.dimension);
  values_ = *values;
  owner_ = values;
}

DeviceRows::DeviceRows(Stream& stream, const Frame& frame, FloatMatrix rows, Role role)
    : DeviceRows(frame, rows.size) {
  stream.upload({rows.data, rows.size * rows.dimension}, values_);
  code(stream, rows.size, role, {}, Buffer<Word>(frame.device, 1));
}

DeviceRows::DeviceRows(Stream& stream, const Frame& frame, const Rows& queries)
    : frame_(&frame), records_(frame.device, queries.size() * record_words(frame.dimension)) {
  const Chunk floats = Operand(queries, frame.device).load(stream, 0, queries.size());
  values_ = {floats.words.address(), floats.words.size()};
  owner_ = floats.owner;
  std::array<Word, 1> is_faulty{};
  const Buffer<Word> faulty = stream.upload(is_faulty);
  code(stream, queries.size(), Role::kQuery, {}, faulty);
  stream.download(faulty, is_faulty);
  if (is_faulty[0] != 0) throw NotFinite(0);
}

DeviceRows::DeviceRows(Stream& stream, const Frame& frame, RowsView rows, Words places)
    : DeviceRows(frame, places.size()) {
  size_ = places.size();
  const Kernel gather = program_of(frame.device, Routine::kChores)["gather_rows"];
  gather.launch_over(stream, values_.size(), {rows.values, values_, places, size_, rows.dimension});
  gather.launch_over(stream, records_.size(),
                     {rows.records, records_, places, size_, record_words(rows.dimension)});
}

void DeviceRows::append(Stream& stream, FloatMatrix rows, const std::int64_t* ids) {
  const std::size_t count = rows.size * rows.dimension;
  stream.upload({rows.data, count}, values_.slice(size_ * rows.dimension, count));
  code(stream, rows.size, Role::kRow, stream.upload(std::span(ids, rows.size)),
       Buffer<Word>(frame_->device, 1));
}

void DeviceRows::code(Stream& stream, std::size_t count, Role role,
                      BufferView<const std::int64_t> ids, BufferView<Word> faulty) {
  const Frame& frame = *frame_;
  const std::size_t width = record_words(frame.dimension);
  program_of(frame.device, Routine::kChores)["code_rows"].launch_over(
      stream, 8 * count,
      {values_.slice(size_ * frame.dimension, count * frame.dimension), frame.centre, ids,
       records_.slice(size_ * width, count * width), faulty, count, frame.dimension, frame.words,
       static_cast<int>(frame.metric), frame.scale, static_cast<int>(role), ids.size() > 0});
  size_ += count;
}

RowsView DeviceRows::view() const {
  return RowsView{values_, records_, size_, frame_->dimension}.slice({0, size_});
}

Array<float> download_rows(const Rows& rows) {
  constexpr std::size_t kBytesAtOnce = std::size_t{16} << 20;
  Stream stream(rows.matrix().device.value());  // NOLINT(bugprone-unchecked-optional-access)
  Operand operand(rows, stream.device());
  Array<float> floats(rows.size() * rows.dimension());
  for (std::size_t first = 0; first < rows.size();) {
    const Chunk chunk = operand.load(stream, first, operand.rows_that_fit(first, kBytesAtOnce));
    stream.download_bytes(chunk.words.address(), &floats[first * rows.dimension()],
                          chunk.words.size() * sizeof(Word));
    first += chunk.count;
  }
  return floats;
}

void scatter_rows(Stream& stream, BufferView<Word> spread, Words dense, Words places,
                  std::size_t width) {
  program_of(stream.device(), Routine::kChores)["scatter_rows"].launch_over(
      stream, dense.size(), {spread, dense, places, places.size(), width});
}

}  // namespace oarlock::vectors
