// Text diff: by word, or by character in scripts that use no spaces.

import { h } from "./dom.js";

const UNSPACED_SCRIPTS = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}";
const WORD_PATTERN = new RegExp(
  `(?:(?![${UNSPACED_SCRIPTS}])[\\p{L}\\p{N}\\p{M}])+|\\s+|.(?:[\\p{M}\\p{Emoji_Modifier}]|\\u200d.)*`,
  "gsu",
);
const UNSPACED_CHARACTER = new RegExp(`^[${UNSPACED_SCRIPTS}，、]$`, "u");
const SENTENCE_PATTERN = /[^\n.!?。！？]+[\s.!?。！？]*|[\n.!?。！？]+/g;
// Limits the LCS table, and so the running time: about 1,500 differing tokens on each side.
const MAX_TABLE_CELLS = 2_500_000;
// Below this similarity, the diff would highlight nearly all of both texts.
const MIN_DIFF_SIMILARITY = 0.35;
const DIFF_TAGS = { old: "del", new: "ins" };

// Return the index pairs of a longest common subsequence, or null if the table would exceed MAX_TABLE_CELLS.
function findCommonTokens(a, b) {
  let prefix = 0;
  while (prefix < a.length && a[prefix] === b[prefix]) prefix++;
  let [n, m] = [a.length - prefix, b.length - prefix];
  while (n && m && a[prefix + n - 1] === b[prefix + m - 1]) [n, m] = [n - 1, m - 1];
  if (n * m > MAX_TABLE_CELLS) return null;
  const lengths = Array.from({ length: n + 1 }, () => new Uint16Array(m + 1));
  for (let i = n - 1; i >= 0; i--) {
    const [row, nextRow] = [lengths[i], lengths[i + 1]];
    for (let j = m - 1; j >= 0; j--) {
      row[j] = a[prefix + i] === b[prefix + j] ? nextRow[j + 1] + 1 : Math.max(nextRow[j], row[j + 1]);
    }
  }
  const pairs = Array.from({ length: prefix }, (_, i) => [i, i]);
  for (let i = 0, j = 0; i < n && j < m;) {
    if (a[prefix + i] === b[prefix + j]) pairs.push([prefix + i++, prefix + j++]);
    else if (lengths[i + 1][j] >= lengths[i][j + 1]) i++;
    else j++;
  }
  for (let k = 0; prefix + n + k < a.length; k++) pairs.push([prefix + n + k, prefix + m + k]);
  return pairs;
}

// Unrelated Chinese sentences share single characters by chance, and those matches would fragment the diff.
function removeIsolatedMatches(pairs, a, b) {
  const padded = [[-1, -1], ...pairs, [a.length, b.length]];
  const isAdjacent = (first, second) => second[0] - first[0] === 1 && second[1] - first[1] === 1;
  return pairs.filter(
    (pair, index) =>
      !UNSPACED_CHARACTER.test(a[pair[0]]) || isAdjacent(padded[index], pair) || isAdjacent(pair, padded[index + 2]),
  );
}

// Return the [start, end] ranges of the tokens not in `commonIndexes`. Ranges separated only by whitespace are merged.
function getChangedRanges(tokens, commonIndexes) {
  const ranges = [];
  let offset = 0;
  let canMerge = false;
  for (const [index, token] of tokens.entries()) {
    const end = offset + token.length;
    if (commonIndexes.has(index)) canMerge &&= !token.trim();
    else {
      ranges.push([canMerge ? ranges.pop()[0] : offset, end]);
      canMerge = true;
    }
    offset = end;
  }
  return ranges;
}

// Return { ranges: [rangesInA, rangesInB], similarity: 0 to 1 }, or null if the texts are too long to compare.
export function computeDiff(a, b) {
  for (const pattern of [WORD_PATTERN, SENTENCE_PATTERN]) {
    const tokens = [a.match(pattern) ?? [], b.match(pattern) ?? []];
    const commonPairs = findCommonTokens(...tokens);
    if (!commonPairs) continue;
    const pairs = removeIsolatedMatches(commonPairs, ...tokens);
    const ranges = tokens.map((side, index) => getChangedRanges(side, new Set(pairs.map((pair) => pair[index]))));
    const getUnchangedRatio = (text, index) =>
      1 - ranges[index].reduce((sum, [start, end]) => sum + end - start, 0) / (text.length || 1);
    return { ranges, similarity: Math.max(...[a, b].map(getUnchangedRatio)) };
  }
  return null;
}

// Return, for each of `columns`, the highlight layers where its item of `texts` differs from the other's.
export function computeDiffLayers(columns, texts) {
  const diff = texts.length === 2 && texts.every(Boolean) && computeDiff(...texts);
  if (!diff || diff.similarity < MIN_DIFF_SIMILARITY) return columns.map(() => []);
  return columns.map(({ side }, index) => [{ tag: DIFF_TAGS[side] ?? "span.pr-diff", ranges: diff.ranges[index] }]);
}

// Return `text` as nodes. Each layer is { tag, ranges, title }; layers may overlap, and later ones wrap earlier ones.
export function highlightRanges(text, layers) {
  const boundaries = [...new Set([0, text.length, ...layers.flatMap((layer) => layer.ranges.flat())])];
  boundaries.sort((x, y) => x - y);
  const cursors = layers.map(() => 0);
  return boundaries.slice(1).map((end, index) => {
    const start = boundaries[index];
    let node = text.slice(start, end);
    for (const [layerIndex, { tag, ranges, title }] of layers.entries()) {
      while (ranges[cursors[layerIndex]]?.[1] <= start) cursors[layerIndex]++;
      if (ranges[cursors[layerIndex]]?.[0] <= start) node = h(tag, { title }, node);
    }
    return node;
  });
}

// Return the nodes of both texts with every difference highlighted, whatever their similarity.
export function highlightDiff(oldText, newText) {
  const ranges = computeDiff(oldText, newText)?.ranges ?? [[], []];
  return [
    highlightRanges(oldText, [{ tag: "del", ranges: ranges[0] }]),
    highlightRanges(newText, [{ tag: "ins", ranges: ranges[1] }]),
  ];
}
