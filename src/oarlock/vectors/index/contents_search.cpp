// The choice between a structure and a scan of the allowed rows.
#include "oarlock/vectors/index/contents.h"
#include "oarlock/vectors/search/requests.h"
#include "oarlock/vectors/search/scan.h"

namespace oarlock::vectors {
namespace {

/// The rows that a search may find. Each form is made only if it is asked for.
class Allowed {
 public:
  Allowed(const RowStore& rows, std::optional<std::span<const std::int64_t>> ids)
      : rows_(rows), is_filtered_(ids.has_value()) {
    if (ids) list_ = rows.find_all(*ids);
  }

  std::size_t count() const { return is_filtered_ ? list_.size() : rows_.live_count(); }

  std::span<const Index> list() {
    if (list_.size() == count()) return list_;
    const std::span<const std::uint8_t> live = rows_.live();
    for (Index row = 0; row < std::ssize(live); ++row) {
      if (live[row] != 0) list_.push_back(row);
    }
    return list_;
  }

  /// Null if all are allowed.
  const std::uint8_t* mask() {
    if (count() == rows_.slots()) return nullptr;
    if (!is_filtered_) return rows_.live().data();
    mask_.resize(rows_.slots());
    for (const Index row : list_) mask_[row] = 1;
    return mask_.data();
  }

 private:
  const RowStore& rows_;
  bool is_filtered_;
  std::vector<Index> list_;
  std::vector<std::uint8_t> mask_;
};

/// Scans for each query that has fewer results than there are to find.
void complete_short(const Search& search, Allowed& allowed, const Work& work) {
  const Answers& answers = search.answers;
  const std::size_t last = std::min(answers.k, allowed.count()) - 1;
  std::vector<std::size_t> short_ones;
  Array<float> queries;
  for (std::size_t query = 0; query < search.queries.size; ++query) {
    if (answers.ids[query * answers.k + last] >= 0) continue;
    short_ones.push_back(query);
    queries.insert(queries.end(), search.queries[query], search.queries[query + 1]);
  }
  if (short_ones.empty()) return;
  Neighbours found = no_neighbours(short_ones.size(), answers.k);
  scan_listed(search.target, allowed.list(), matrix_of(queries, search.queries.dimension),
              answers_in(found), work);
  for (std::size_t k = 0; k < short_ones.size(); ++k) {
    const std::size_t place = short_ones[k] * answers.k;
    std::copy_n(&found.distances[k * answers.k], answers.k, answers.distances + place);
    std::copy_n(&found.ids[k * answers.k], answers.k, answers.ids + place);
  }
}

}  // namespace

void Contents::search(const Rows& queries, const SearchOptions& options, const Answers& answers,
                      const Work& work) const {
  require_fitting(queries, "queries");
  if (rows_.source() != nullptr) rows_.source()->require_unchanged(work);
  const bool is_dense = queries.kind() == Rows::Kind::kDense;
  Array<float> copy;
  const FloatMatrix asked = is_dense ? view_finite(queries, "queries", copy, work) : FloatMatrix();
  Allowed allowed(rows_, options.allow);
  if (allowed.count() == 0 || queries.size() == 0) return;

  const Work searching = work.stage("searching");
  Target target{settings_.metric, rows_.floats(), rows_.ids()};
  if (!is_dense) {
    target.allowed = allowed.mask();
    return scan_all(target, rows_.rows(), queries, answers, searching);
  }
  if (structure_) {
    const std::size_t k = std::min(answers.k, allowed.count());
    const std::size_t effort = std::min(options.effort.value_or(structure_->effort_for(k, effort_)),
                                        structure_->most_effort());
    const auto count = static_cast<double>(allowed.count());
    const double share = count / static_cast<double>(rows_.slots());
    if (structure_->cost(k, effort, share) < count) {
      target.allowed = allowed.mask();
      const Search search{target, asked, answers, effort, share, !options.effort};
      structure_->search(search, searching);
      return complete_short(search, allowed, searching);
    }
  }
  scan_listed(target, allowed.list(), asked, answers, searching);
}

}  // namespace oarlock::vectors
