// Which registers of A and B a warp GEMM multiplies for one element of C.

/** One {issue, k, a, b} per product, in the order of issue. `a` and `b` are {lane, register}. */
function productsFor(gemm, [a, b, c], row, column) {
  const [resultLane] = c.holders(row * c.columns + column, "lane");
  const place = (operand, element) => {
    const lanes = operand.holders(element, "lane");
    // A replicated operand is read from the copy in the result's own block of lanes.
    const isInBlock = (lane) => divide(lane, gemm.side) === divide(resultLane, gemm.side);
    const lane = lanes.length > 1 ? lanes.find(isInBlock) : lanes[0];
    return { lane, register: operand.holders(element, "register")[0] };
  };
  const depth = a.columns;
  return range(depth)
    .map((k) => ({ k, a: place(a, row * depth + k), b: place(b, column * depth + k) }))
    .map((term) => ({ ...term, issue: divide(term.a.register, a.count.register / gemm.issues) }))
    .sort((p, q) => p.issue - q.issue || p.k - q.k);
}
