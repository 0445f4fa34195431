import { isIPv4, isIPv6 } from "node:net";
import { type Overload, overload } from "./overload.js";
import { EvaluationFailure, IpAddress, Network } from "./values.js";

/**
 * IP addresses and networks, as in Kubernetes' CEL library. They are only parsed: no name is resolved. `BlockList` is
 * not used, since it takes an IPv4 address to be inside IPv6 networks.
 */

/** Six groups of four digits, then a dotted IPv4 address and a prefix length. */
const LONGEST_TEXT = 49;
const STEPS_FOR_PARSING = 50;
const CIDR = /^([^/]+)\/(0|[1-9]\d{0,2})$/;
const WIDTH = { 4: 32, 6: 128 };

/** A URL writes an IPv6 host in the one form of RFC 5952: in lower case and hexadecimal, with the most zeros left out. */
function shortForm(text: string): string {
  return new URL(`http://[${text}]`).hostname.slice(1, -1);
}

/** Zones, IPv4-mapped addresses and leading zeros are refused, since programs disagree on what they mean. */
function readAddress(text: string): IpAddress | undefined {
  if (text.length > LONGEST_TEXT) return undefined;
  if (isIPv4(text)) {
    const bits = text.split(".").reduce((sum, octet) => (sum << 8n) | BigInt(octet), 0n);
    return new IpAddress(4, bits, text);
  }
  if (text.includes("%") || !isIPv6(text)) return undefined;
  const canonical = shortForm(text);
  const [head = [], tail = []] = canonical.split("::").map((half) => half.split(":").filter(Boolean));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill("0"), ...tail];
  const bits = groups.reduce((sum, group) => (sum << 16n) | BigInt(`0x${group}`), 0n);
  return bits >> 32n === 0xffffn ? undefined : new IpAddress(6, bits, canonical);
}

/** Bits after the prefix are kept, as in `10.1.2.3/8`. */
function readNetwork(text: string): Network | undefined {
  const [, written = "", length] = (text.length <= LONGEST_TEXT && CIDR.exec(text)) || [];
  const address = readAddress(written);
  return address && Number(length) <= WIDTH[address.family] ? new Network(address, Number(length)) : undefined;
}

function toAddress(text: string): IpAddress {
  const address = readAddress(text);
  if (address) return address;
  throw new EvaluationFailure(
    'needs an IP address such as "10.1.2.3" or "2001:db8::1", with no leading zeros or zone, and not IPv4-mapped',
  );
}

function toNetwork(text: string): Network {
  const network = readNetwork(text);
  if (network) return network;
  throw new EvaluationFailure(
    'needs a network such as "10.0.0.0/8" or "2001:db8::/32", with no leading zeros or zone, and not IPv4-mapped',
  );
}

function containsAddress({ address: base, prefixLength }: Network, { family, bits }: IpAddress): boolean {
  return base.family === family && (base.bits ^ bits) >> BigInt(WIDTH[family] - prefixLength) === 0n;
}

function containsNetwork(outer: Network, inner: Network): boolean {
  return outer.prefixLength <= inner.prefixLength && containsAddress(outer, inner.address);
}

function masked({ address: { family, bits }, prefixLength }: Network): Network {
  const hostBits = BigInt(WIDTH[family] - prefixLength);
  const kept = (bits >> hostBits) << hostBits;
  const hex = kept.toString(16).padStart(WIDTH[family] / 4, "0");
  const text = family === 4 ? Buffer.from(hex, "hex").join(".") : shortForm(hex.replace(/.{4}(?!$)/g, "$&:"));
  return new Network(new IpAddress(family, kept, text), prefixLength);
}

function within(...written: string[]): (address: IpAddress) => boolean {
  const networks = written.map(toNetwork);
  return (address) => networks.some((network) => containsAddress(network, address));
}

const isUnspecified = within("0.0.0.0/32", "::/128");
const isLoopback = within("127.0.0.0/8", "::1/128");
const isLinkLocalUnicast = within("169.254.0.0/16", "fe80::/10");
const isMulticastOrBroadcast = within("224.0.0.0/4", "255.255.255.255/32", "ff00::/8");

/** In IPv6, the third digit holds flags and the fourth the scope. */
function isLinkLocalMulticast({ family, bits }: IpAddress): boolean {
  return family === 4 ? bits >> 8n === 0xe00000n : ((bits >> 112n) & 0xff0fn) === 0xff02n;
}

/** Private networks count as global, as they do in Kubernetes. */
function isGlobalUnicast(address: IpAddress): boolean {
  return ![isUnspecified, isLoopback, isLinkLocalUnicast, isMulticastOrBroadcast].some((test) => test(address));
}

function onAddress(test: (address: IpAddress) => boolean): Overload[] {
  return [overload(["ip"], "boolean", ([address]) => test(address))];
}

/** Parsing and formatting take far longer than a step does. */
function costly({ run, ...signature }: Overload): Overload {
  return {
    ...signature,
    run(operands, budget) {
      budget.spend(STEPS_FOR_PARSING);
      return run(operands, budget);
    },
  };
}

export const ADDRESS_FUNCTIONS: Readonly<Record<string, Overload[]>> = {
  ip: [
    costly(overload(["string"], "ip", ([text]) => toAddress(text))),
    overload(["cidr"], "ip", ([network]) => network.address),
  ],
  cidr: [costly(overload(["string"], "cidr", ([text]) => toNetwork(text)))],
  isIP: [costly(overload(["string"], "boolean", ([text]) => readAddress(text) !== undefined))],
  isCIDR: [costly(overload(["string"], "boolean", ([text]) => readNetwork(text) !== undefined))],
  isCanonical: [costly(overload(["string"], "boolean", ([text]) => toAddress(text).text === text))],
  family: [overload(["ip"], "number", ([address]) => address.family)],
  isUnspecified: onAddress(isUnspecified),
  isLoopback: onAddress(isLoopback),
  isLinkLocalUnicast: onAddress(isLinkLocalUnicast),
  isLinkLocalMulticast: onAddress(isLinkLocalMulticast),
  isGlobalUnicast: onAddress(isGlobalUnicast),
  containsIP: [
    overload(["cidr", "ip"], "boolean", ([network, address]) => containsAddress(network, address)),
    costly(overload(["cidr", "string"], "boolean", ([network, text]) => containsAddress(network, toAddress(text)))),
  ],
  containsCIDR: [
    overload(["cidr", "cidr"], "boolean", ([outer, inner]) => containsNetwork(outer, inner)),
    costly(overload(["cidr", "string"], "boolean", ([outer, text]) => containsNetwork(outer, toNetwork(text)))),
  ],
  masked: [costly(overload(["cidr"], "cidr", ([network]) => masked(network)))],
  prefixLength: [overload(["cidr"], "number", ([network]) => network.prefixLength)],
};

/** Stands in for a network that is not known until the call arrives. */
export const ANY_NETWORK: Network = toNetwork("::/0");
