import Rendered from "markdown-to-jsx/react";
import { memo, type ReactNode } from "react";

/** A link shows where it leads when it is pointed at, and never leads into this page. */
function OutsideLink({ href = "", children }: { href?: string; children?: ReactNode }) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return children;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

/** An image would be fetched without anyone asking, and its address could carry data out. */
const ImageLink = ({ src, alt }: { src?: string; alt?: string }) => <OutsideLink href={src}>{alt || src}</OutsideLink>;

const OPTIONS = {
  disableParsingRawHTML: true,
  disableFrontmatter: true,
  forceBlock: true,
  forceWrapper: true,
  slugify: () => "",
  overrides: { a: OutsideLink, img: ImageLink },
};

/** Text that a model wrote. HTML in it stays text. */
export const Markdown = memo(({ text }: { text: string }) => (
  <Rendered className="markdown" options={OPTIONS}>
    {text}
  </Rendered>
));
