#include "oarlock/optimize/model/substitution.h"

#include "oarlock/optimize/model/expr_node.h"

namespace oarlock::optimize {

Expr Substitution::applied_to(const Expr& root, const ColumnRule& rule) const {
  std::unordered_map<const ExprNode*, Expr> rewritten;
  const auto rewrite = [&](const Expr& expr) {
    const ExprNode& node = expr.node();
    if (node.op == Op::kConstant) return expr;
    if (node.op == Op::kColumn) return rule(node.column).value_or(expr);
    std::vector<Expr> parts;
    parts.reserve(node.arguments.size());
    for (const Expr& argument : node.arguments) parts.push_back(rewritten.at(&argument.node()));
    if (!node.block) {
      return parts.size() == 1 ? optimize::apply(node.op, parts[0])
                               : optimize::apply(node.op, parts[0], parts[1]);
    }
    const auto found = blocks_.find(node.block.get());
    return (found == blocks_.end() ? Block(node.block) : found->second).at(std::move(parts));
  };

  std::vector<const Expr*> stack{&root};
  while (!stack.empty()) {
    const Expr& expr = *stack.back();
    const std::size_t depth = stack.size();
    for (const Expr& argument : expr.node().arguments) {
      if (!rewritten.contains(&argument.node())) stack.push_back(&argument);
    }
    if (stack.size() > depth) continue;
    stack.pop_back();
    if (!rewritten.contains(&expr.node())) rewritten.emplace(&expr.node(), rewrite(expr));
  }
  return rewritten.at(&root.node());
}

}  // namespace oarlock::optimize
