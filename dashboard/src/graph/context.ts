import { createContext } from "react";
import type { Body, Box, Point } from "./layout";

/** What edges go round: the cards as they stood before any drag that is under way, and the frames of loops. */
export interface Obstacles {
  cards: Map<string, Box>;
  frames: (Body & Box)[];
}

export const ObstaclesContext = createContext<Obstacles>({ cards: new Map(), frames: [] });

/** Where a new node is wanted: after a port, and if an edge is named by its index, within that edge. */
export interface Spot {
  source: string;
  port: string;
  edge?: number;
  place?: Point;
}

/** Where it is given, ports and edges have a "+". */
export const AddContext = createContext<((spot: Spot) => void) | undefined>(undefined);
