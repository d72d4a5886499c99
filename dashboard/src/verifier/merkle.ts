/** The Merkle tree of RFC 9162. Counts can pass 32 bits, so no bit operator is used on them. */

import { type Bytes, inBatches, sha256, toHex } from "./bytes";

const NOTHING = new Uint8Array();

function parentOf(left: Bytes = NOTHING, right: Bytes = NOTHING) {
  const both = new Uint8Array(1 + left.length + right.length).fill(1);
  both.set(left, 1);
  both.set(right, 1 + left.length);
  return sha256(both);
}

/** The widths of the fewest complete subtrees that make up a range of leaves. */
export function alignedWidths(start: number, end: number) {
  const widths: number[] = [];
  for (let at = start; at < end; ) {
    let width = 1;
    while (at % (2 * width) === 0 && at + 2 * width <= end) width *= 2;
    widths.push(width);
    at += width;
  }
  return widths;
}

export class MerkleTree {
  count = 0;
  /** The roots of the complete subtrees, largest first. */
  private peaks: Bytes[] = [];

  async addSubtree(root: Bytes, width: number) {
    let peak = root;
    for (let carry = this.count / width; carry % 2 === 1; carry = (carry - 1) / 2) {
      peak = await parentOf(this.peaks.pop(), peak);
    }
    this.peaks.push(peak);
    this.count += width;
  }

  /** A level at a time, as WebCrypto is slow to give hashes one by one. */
  async add(leaves: Bytes[]) {
    const first = this.count;
    for (const width of alignedWidths(first, first + leaves.length)) {
      let level = leaves.slice(this.count - first, this.count - first + width);
      while (level.length > 1) {
        const below = level;
        const lefts = below.filter((_, index) => index % 2 === 0);
        level = await inBatches(lefts, (left, index) => parentOf(left, below[2 * index + 1]));
      }
      await this.addSubtree(level[0] ?? NOTHING, width);
    }
  }

  /** In hex. */
  async root() {
    let root = this.peaks.at(-1) ?? (await sha256(NOTHING));
    for (const peak of this.peaks.slice(0, -1).reverse()) root = await parentOf(peak, root);
    return toHex(root);
  }
}

export interface TreeHead {
  size: number;
  root: Bytes;
}

/** Whether a proof shows that the tree only grew between two sizes (RFC 9162, 2.1.4). */
export async function provesConsistency(proof: Bytes[], old: TreeHead, now: TreeHead) {
  if (old.size > now.size) return false;
  if (old.size === 0) return proof.length === 0 && toHex(old.root) === (await new MerkleTree().root());
  // Walk down to the subtree that ends where the old tree does, noting on which side each sibling is.
  const siblingIsLeft: boolean[] = [];
  let [start, end] = [0, now.size];
  while (end !== old.size) {
    const split = start + (alignedWidths(0, end - start - 1)[0] ?? 1);
    siblingIsLeft.unshift(split < old.size);
    [start, end] = split < old.size ? [split, end] : [start, split];
  }
  const [first = NOTHING, ...siblings] = start ? proof : [old.root, ...proof];
  if (siblings.length !== siblingIsLeft.length) return false;
  let [before, after] = [first, first];
  for (const [level, sibling] of siblings.entries()) {
    if (siblingIsLeft[level]) before = await parentOf(sibling, before);
    after = await (siblingIsLeft[level] ? parentOf(sibling, after) : parentOf(after, sibling));
  }
  return toHex(before) === toHex(old.root) && toHex(after) === toHex(now.root);
}
