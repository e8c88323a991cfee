#include "oarlock/device/matrix_view.h"

#include <cstdint>

namespace oarlock {

std::size_t element_bytes(ElementType type) {
  using enum ElementType;
  if (type == kInt8 || type == kUint8) return 1;
  if (type == kFloat32 || type == kInt32 || type == kUint32) return 4;
  return type == kFloat64 || type == kInt64 || type == kUint64 ? 8 : 2;
}

bool MatrixView::has_whole_rows() const {
  return columns <= 1 || column_stride == static_cast<std::ptrdiff_t>(element_bytes(type));
}

bool MatrixView::is_contiguous() const {
  return has_whole_rows() &&
         (rows <= 1 || row_stride == static_cast<std::ptrdiff_t>(columns * element_bytes(type)));
}

MatrixView MatrixView::slice(std::size_t first_row, std::size_t count) const {
  MatrixView part = *this;
  // A negative stride wraps the offset around, and adding the handle wraps it back.
  part.address.byte_offset += first_row * row_stride;
  part.rows = count;
  return part;
}

const std::byte* MatrixView::host_row(std::size_t row) const {
  const auto offset = static_cast<std::ptrdiff_t>(address.byte_offset + row * row_stride);
  return static_cast<const std::byte*>(address.handle) + offset;
}

}  // namespace oarlock
