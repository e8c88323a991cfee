// The nearest rows so far of each of some queries, on a GPU.
#pragma once

#include "oarlock/vectors/resident/programs.h"
#include "oarlock/vectors/search/nearest.h"

namespace oarlock::vectors {

struct QueuesView {
  BufferView<Word> words;
  std::size_t size = 0;
  std::size_t k = 0;

  static std::size_t width_for(std::size_t k) { return kQueueHead + 3 * k; }
  std::size_t width() const { return width_for(k); }
  /// The launches that fill one, each with the results that follow those of the last.
  std::size_t passes() const { return pieces_of(k, kResultsInPass); }
  QueuesView slice(Block block) const;

  /// The queries whose approximate search asks for more effort.
  std::vector<Word> unsure(Stream& stream) const;

  /// Both pad each queue to the `k` of their destination.
  void download(Stream& stream, const Answers& answers) const;
  void write(Stream& stream, BufferView<float> distances, BufferView<std::int64_t> ids) const;
};

/// They start empty.
class Queues : public QueuesView {
 public:
  Queues(Stream& stream, std::size_t queries, std::size_t results);

 private:
  Buffer<Word> memory_;
};

/// The room for the answers from this query on.
inline Answers answers_from(const Answers& answers, std::size_t query) {
  return {answers.distances + query * answers.k, answers.ids + query * answers.k, answers.k};
}

}  // namespace oarlock::vectors
