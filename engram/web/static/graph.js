// The layout of the graph. It knows ids and edges, and nothing of the page.

const NODE = { width: 270, height: 54, across: 90, down: 14 };

function edgesById(edges) {
  const touching = new Map();
  for (const edge of edges) {
    for (const id of [edge.source, edge.target]) {
      if (!touching.has(id)) touching.set(id, []);
      touching.get(id).push(edge);
    }
  }
  return touching;
}

// The memories that can be reached from one, nearest first, and the edges among them.
function around(start, touching, limit = Infinity) {
  const ids = new Set([start]);
  const edges = new Set();
  for (const id of ids) {
    for (const edge of touching.get(id)) {
      if (ids.size < limit) ids.add(edge.source).add(edge.target);
      if (ids.has(edge.source) && ids.has(edge.target)) edges.add(edge);
    }
  }
  return { ids: [...ids], edges: [...edges] };
}

// The sets of memories that are linked to one another, largest first.
function clusters(touching) {
  const found = [];
  const seen = new Set();
  for (const start of touching.keys()) {
    if (seen.has(start)) continue;
    found.push(around(start, touching));
    for (const id of found.at(-1).ids) seen.add(id);
  }
  return found.sort((a, b) => b.ids.length - a.ids.length);
}

// Each memory stands to the right of all that it points to, and as level with them as there is room for.
function layout({ ids, edges }) {
  const nodes = new Map(ids.map((id) => [id, { id, column: 0, targets: [], sources: [] }]));
  for (const edge of edges) {
    nodes.get(edge.source).targets.push(nodes.get(edge.target));
    nodes.get(edge.target).sources.push(nodes.get(edge.source));
  }
  const ready = new Set([...nodes.values()].filter((node) => !node.targets.length));
  const unmet = new Map([...nodes.values()].map((node) => [node, node.targets.length]));
  for (const node of ready) {
    for (const source of node.sources) {
      source.column = Math.max(source.column, node.column + 1);
      unmet.set(source, unmet.get(source) - 1);
      if (!unmet.get(source)) ready.add(source);
    }
  }
  // A cycle, which a merge can make, never becomes ready and stays in the column that it reached.
  const columns = [];
  for (const node of nodes.values()) (columns[node.column] ??= []).push(node);
  let height = 0;
  columns.forEach((column, number) => {
    for (const node of column) {
      const placed = node.targets.filter((target) => target.column < number);
      node.level = placed.reduce((sum, target) => sum + target.y, 0) / (placed.length || 1);
    }
    let free = 2;
    for (const node of column.sort((a, b) => a.level - b.level)) {
      node.x = 2 + number * (NODE.width + NODE.across);
      node.y = Math.max(free, node.level);
      free = node.y + NODE.height + NODE.down;
    }
    height = Math.max(height, free - NODE.down + 2);
  });
  return { nodes, height, width: columns.length * (NODE.width + NODE.across) - NODE.across + 4 };
}

// The line from a memory to the one that it points to, and the head of its arrow.
function arrow(from, to) {
  const [x1, y1] = [from.x, from.y + NODE.height / 2];
  const [x2, y2] = [to.x + NODE.width + 2, to.y + NODE.height / 2];
  const bend = NODE.across / 2;
  return [`M${x1} ${y1}C${x1 - bend} ${y1} ${x2 + bend} ${y2} ${x2} ${y2}`, `M${x2 + 7} ${y2 - 4}l-7 4l7 4`];
}
