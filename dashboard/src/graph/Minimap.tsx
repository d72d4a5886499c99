import { Panel, useReactFlow, useStore } from "@xyflow/react";
import { type PointerEvent, useContext, useMemo } from "react";
import { ObstaclesContext } from "./context";
import { around, grown } from "./layout";

/**
 * The whole flow, shown while part of it is out of view. React Flow's own minimap has a component for each node, and
 * works on every move of a drag. This one is a single path, which is drawn again when the drag ends.
 */
export function Minimap() {
  const { cards } = useContext(ObstaclesContext);
  const [left, top, zoom] = useStore(({ transform }) => transform);
  const [width, height] = [useStore((state) => state.width), useStore((state) => state.height)];
  const { setCenter } = useReactFlow();
  const { whole, path } = useMemo(() => {
    const boxes = [...cards.values()];
    const path = boxes.map((box) => `M${box.x},${box.y}h${box.width}v${box.height}h${-box.width}z`).join("");
    return { whole: around(boxes), path };
  }, [cards]);
  const view = { x: -left / zoom, y: -top / zoom, width: width / zoom, height: height / zoom };
  const both = around([whole, view]);
  if (!cards.size || !width || (both.width < view.width + 1 && both.height < view.height + 1)) return null;
  const shown = grown(whole, Math.max(whole.width, whole.height) / 12);

  function moveTo({ currentTarget, clientX, clientY, buttons, pointerId }: PointerEvent<SVGSVGElement>) {
    if (!buttons) return;
    currentTarget.setPointerCapture(pointerId);
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(currentTarget.getScreenCTM()?.inverse());
    setCenter(x, y, { zoom });
  }

  return (
    <Panel position="bottom-right" className="minimap">
      <svg
        role="img"
        aria-label="Minimap"
        viewBox={`${shown.x} ${shown.y} ${shown.width} ${shown.height}`}
        onPointerDown={moveTo}
        onPointerMove={moveTo}
      >
        <path d={path} />
        <rect {...view} />
      </svg>
    </Panel>
  );
}
