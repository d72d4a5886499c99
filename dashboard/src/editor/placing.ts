/** Where nodes stand. A node that has a place keeps it, unless the whole flow is tidied or room is made for another. */

import type { NodeCatalog } from "../api/types";
import { around, boxAt, GAP, layOut, NODE_HEIGHT, NODE_WIDTH, overlap, type Point } from "../graph/layout";
import { type Drawing, edgesOf, hasPlace, moved } from "./definition";
import { asidesOf, bodiesOf } from "./structure";

export const ROW = NODE_HEIGHT + GAP.down;
export const COLUMN = NODE_WIDTH + GAP.across;

export const placesIn = ({ nodes }: Drawing) =>
  new Map(nodes.filter(hasPlace).map(({ id, position }) => [id, position as Point]));

const linksOf = (drawing: Drawing) => [...edgesOf(drawing), ...asidesOf(drawing)];

export function tidied(drawing: Drawing, catalog: NodeCatalog) {
  const ids = drawing.nodes.map((node) => node.id);
  return moved(drawing, layOut(ids, linksOf(drawing), bodiesOf(drawing, catalog)));
}

/** The first place from `wanted` on, to the right or to the left, that no node covers. */
export function freePlace(taken: Map<string, Point>, wanted: Point, direction = 1): Point {
  const isCovered = taken.values().some((place) => overlap(boxAt(place), boxAt(wanted)));
  return isCovered ? freePlace(taken, { ...wanted, x: wanted.x + direction * COLUMN }, direction) : wanted;
}

/** Whether most edges run to the right, as they do on OpenAgentic's canvas. Here ports face up and down. */
function isSideways(drawing: Drawing) {
  const places = placesIn(drawing);
  const across = edgesOf(drawing).filter(({ source, target }) => {
    const [from, to] = [places.get(source), places.get(target)];
    return from && to && to.x - from.x > NODE_WIDTH / 2 && to.y - from.y < NODE_HEIGHT;
  });
  return across.length > Math.max(edgesOf(drawing).length / 2, 1);
}

/** For a drawing that was edited here: if it runs sideways, its author wants it so. */
export const asArranged = (drawing: Drawing): Drawing =>
  !drawing.keepLayout && isSideways(drawing) ? { ...drawing, keepLayout: true } : drawing;

/** The drawing with a place for every node. One that lacks it is put next to a node that it is joined to. */
export function placed(drawing: Drawing, catalog: NodeCatalog) {
  const places = placesIn(drawing);
  if (!drawing.keepLayout && isSideways(drawing)) return tidied(drawing, catalog);
  if (drawing.nodes.every(hasPlace)) return drawing;
  const tidy = placesIn(tidied(drawing, catalog));
  if (!places.size) return moved(drawing, tidy);
  const neighbours = Map.groupBy(
    linksOf(drawing).flatMap(({ source, target }) => [
      { of: source, id: target },
      { of: target, id: source },
    ]),
    ({ of }) => of,
  );
  const right = around([...places.values()].map(boxAt));
  // A map's iterator also visits what is added meanwhile.
  for (const [known, place] of places) {
    for (const { id } of neighbours.get(known) ?? []) {
      const [from, to] = [tidy.get(known), tidy.get(id)];
      if (places.has(id) || !from || !to) continue;
      places.set(id, freePlace(places, { x: place.x + to.x - from.x, y: place.y + to.y - from.y }));
    }
  }
  for (const [id, { x, y }] of tidy)
    if (!places.has(id)) places.set(id, freePlace(places, { x: right.x + right.width + x, y: right.y + y }));
  return moved(drawing, places);
}
