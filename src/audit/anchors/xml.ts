import { parseXml, XmlElement } from "@rgrove/parse-xml";

/** The root element, or undefined unless the text is one whole XML document. */
export function rootElementOf(xml: string): XmlElement | undefined {
  try {
    return parseXml(xml).root ?? undefined;
  } catch {
    return undefined;
  }
}

export function childrenOf(element: XmlElement | undefined): XmlElement[] {
  return element?.children.filter((child) => child instanceof XmlElement) ?? [];
}

/** The text of the element at this path. */
export function field(element: XmlElement | undefined, ...path: string[]): string | undefined {
  return path.reduce((parent, name) => childrenOf(parent).find((child) => child.name === name), element)?.text;
}
