// Finds the corner of a square that is nearest to a point, on the best device present.
#include <oarlock/device/stream.h>
#include <oarlock/vectors/distances.h>

#include <algorithm>
#include <cstdio>
#include <vector>

int main() {
  using namespace oarlock;
  using vectors::Rows;

  const Device device("auto");
  Stream stream(device);
  const Buffer<float> corners = stream.upload(std::vector<float>{0, 0, 10, 0, 10, 10, 0, 10});
  stream.synchronize();

  const std::vector<float> point = {7, 6};
  std::vector<float> distances(4);
  vectors::batch(vectors::Metric::kL2, Rows::dense(point), Rows::dense(device, corners, 2),
                 distances);

  const auto nearest = std::min_element(distances.begin(), distances.end());
  std::printf("Corner %td is %.1f away\n", nearest - distances.begin(), *nearest);
}
