#!/usr/bin/env python3
"""Verifies a Sallyport bundle or receipt offline, following docs/log-format.md.

    python3 verify_export.py FILE KEY [KEPT_CHECKPOINT_FILE]

KEY is a verifier key, as "sallyport audit key" prints it, or a file that holds one.
Exits 0 if FILE verifies and 1 if not. Needs the "cryptography" package.
"""

import base64
import hashlib
import json
import re
import sys

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

RECEIPT = "c2sp.org/tlog-proof@v1"
ROTATION = "sallyport key rotation v1"


class Invalid(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise Invalid(problem)


def sha256(data):
    return hashlib.sha256(data).digest()


def from_base64(text):
    return base64.b64decode(text, validate=True)


def to_base64(data):
    return base64.b64encode(data).decode()


def leaf_hash(entry):
    return sha256(b"\x00" + entry.encode())


def node_hash(left, right):
    return sha256(b"\x01" + left + right)


class Tree:
    """Keeps only the complete subtrees on the right edge."""

    def __init__(self):
        self.size = 0
        self.edge = []

    def append(self, digest):
        width = 1
        while self.edge and self.edge[-1][0] == width:
            digest = node_hash(self.edge.pop()[1], digest)
            width *= 2
        self.edge.append((width, digest))
        self.size += 1

    def root(self):
        digest = self.edge[-1][1]
        for _, left in reversed(self.edge[:-1]):
            digest = node_hash(left, digest)
        return digest


def root_from_proof(leaf, index, size, proof):
    if size == 1:
        require(not proof, "an inclusion proof is too long")
        return leaf
    require(proof, "an inclusion proof is too short")
    k = 1 << ((size - 1).bit_length() - 1)
    if index < k:
        return node_hash(root_from_proof(leaf, index, k, proof[:-1]), proof[-1])
    return node_hash(proof[-1], root_from_proof(leaf, index - k, size - k, proof[:-1]))


class Key:
    def __init__(self, text):
        self.text = text
        self.name, key_id, encoded = text.split("+", 2)
        raw = from_base64(encoded)
        self.id = sha256(self.name.encode() + b"\n" + raw)[:4]
        require(len(raw) == 33 and raw[0] == 1 and self.id.hex() == key_id, "a verifier key is malformed")
        self.public = Ed25519PublicKey.from_public_bytes(raw[1:])

    def has_signed(self, note):
        text, signatures = split_note(note)
        signed = False
        for line in signatures:
            dash, name, encoded = line.split(" ")
            require(dash == "\u2014", "a signature line is malformed")
            signature = from_base64(encoded)
            if name == self.name and signature[:4] == self.id:
                try:
                    self.public.verify(signature[4:], text.encode())
                except InvalidSignature:
                    return False
                signed = True
        return signed


def split_note(note):
    text, gap, signatures = note.rpartition("\n\n")
    require(gap and signatures.endswith("\n"), "a note is malformed")
    return text + "\n", signatures[:-1].split("\n")


def note_lines(note):
    return split_note(note)[0][:-1].split("\n")


def open_checkpoint(note, key, which="the checkpoint"):
    origin, size, root = note_lines(note)[:3]
    require(origin == key.name and key.has_signed(note), f"{which} is not signed by the key in force")
    return int(size), from_base64(root)


def check_payload(entry, payload):
    matches = payload is None or sha256(payload.encode()).hex() == entry["payloadDigest"]
    require(matches, f"entry {entry['seq']} has a changed payload")


def follow_rotation(entry, tree, old):
    new, note = Key(entry["key"]), entry["handover"]
    expected = [ROTATION, str(tree.size), to_base64(tree.root()), old.text, new.text]
    sound = note_lines(note) == expected and old.name == new.name and old.has_signed(note) and new.has_signed(note)
    require(sound, f"entry {tree.size} changes the key without a sound handover")
    return new


def verify_bundle(lines, trusted, kept):
    tree = Tree()
    keys = []
    unexplained = bytearray()  # For each entry, 1 while its payload is missing with no erasure on record.
    kept_size = int(note_lines(kept)[1]) if kept else None

    for line in lines:
        item = json.loads(line)
        if "entry" not in item:
            break
        seq, entry, payload = tree.size, json.loads(item["entry"]), item["payload"]
        require(entry["v"] == 1 and entry["seq"] == seq, f"entry {seq} is missing or out of place")
        require((entry["type"] == "log.created") == (seq == 0), f"entry {seq} has the wrong type")
        check_payload(entry, payload)
        unexplained.append(payload is None)

        if seq == 0:
            keys.append(Key(entry["key"]))
        elif entry["type"] == "key.rotated":
            keys.append(follow_rotation(entry, tree, keys[-1]))
        elif entry["type"] == "payloads.erased":
            for first, last in entry["erased"]:
                require(0 <= first <= last < seq, f"entry {seq} erases what does not come before it")
                unexplained[first : last + 1] = bytes(last + 1 - first)

        tree.append(leaf_hash(item["entry"]))
        if tree.size == kept_size:
            agrees = open_checkpoint(kept, keys[-1], "the kept checkpoint") == (tree.size, tree.root())
            require(agrees, "the entries are not those of the kept checkpoint")
    else:
        raise Invalid("the bundle has no checkpoint")

    require(keys, "the bundle has no entries")
    require(not any(line.strip() for line in lines), "the bundle goes on after its checkpoint")
    require(open_checkpoint(item["checkpoint"], keys[-1]) == (tree.size, tree.root()), "the entries do not match the checkpoint")
    require(1 not in unexplained, f"entry {unexplained.find(1)} has lost its payload, and no erasure is on record")
    require(any(key.text == trusted.text for key in keys), "the given key is not one of this log's")
    require(kept is None or 0 < kept_size <= tree.size, "the log is shorter than the kept checkpoint")
    return f"{tree.size} entries"


def verify_receipt(text, trusted):
    head, _, checkpoint = text.partition("\n\n")
    extra, index, *outer_proof = head.split("\n")
    require(extra.startswith("extra "), "the receipt has no entries")
    data = json.loads(from_base64(extra[len("extra ") :]))

    for note in data["handovers"]:
        title, _, _, old, new = note_lines(note)
        if title == ROTATION and old == trusted.text and trusted.has_signed(note) and Key(new).has_signed(note):
            trusted = Key(new)
    size, root = open_checkpoint(checkpoint, trusted)

    seq, calls = -1, set()
    for item in data["entries"]:
        entry = json.loads(item["entry"])
        require(seq < entry["seq"] < size, "the entries are out of order")
        seq = entry["seq"]
        proof = [from_base64(digest) for digest in item["proof"]]
        require(root_from_proof(leaf_hash(item["entry"]), seq, size, proof) == root, f"entry {seq} is not in the log")
        check_payload(entry, item["payload"])
        calls.add(entry["callId"])
    require(len(calls) == 1, "the entries are not those of one call")
    require(index == f"index {seq}" and outer_proof == item["proof"], "the proof is not that of the last entry")
    return f"{len(data['entries'])} entries of call {calls.pop()}"


def verify(path, key, kept_path=None):
    if not re.search(r"\+[0-9a-f]{8}\+", key):
        with open(key, encoding="utf-8-sig") as file:
            key = file.read()
    trusted = Key(key.strip())
    kept = None
    if kept_path:
        with open(kept_path, encoding="utf-8-sig") as file:
            kept = file.read().strip() + "\n"
    with open(path, encoding="utf-8-sig") as file:
        first = file.readline()
        if first == RECEIPT + "\n":
            require(kept is None, "a receipt cannot be held against a kept checkpoint")
            return verify_receipt(file.read(), trusted)
        header = json.loads(first)
        require(header["format"] == "sallyport-bundle" and header["v"] == 1, "this is not a bundle of version 1")
        return verify_bundle(file, trusted, kept)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    try:
        print(f"OK: {verify(*sys.argv[1:])}")
    except (Invalid, OSError) as problem:
        sys.exit(f"FAILED: {problem}")
    except (ValueError, LookupError, TypeError, AttributeError) as problem:
        sys.exit(f"FAILED: the input is malformed ({type(problem).__name__}: {problem})")
