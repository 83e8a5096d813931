package keys

import (
	"encoding/binary"

	"streamctl/engine"
	"streamctl/engine/value"
)

// kindSubKey is no kind of value, so no canonical form of a record's key begins with it.
const kindSubKey value.Kind = 0xFE

// Sub returns a key for engine.State that is filed in a given key group. An operator
// can so keep any number of entries for each key that it gets.
func Sub(group int, name []byte) value.Value {
	return value.FromPayload(kindSubKey, string([]byte{byte(group)})+string(name))
}

// IsSub reports whether a key comes from Sub.
func IsSub(key value.Value) bool { return key.Kind() == kindSubKey }

// StateGroup is Group for the canonical form of a key of engine.State, which may come from Sub.
func StateGroup(canonical []byte) int {
	if len(canonical) > 0 && value.Kind(canonical[0]) == kindSubKey {
		if _, size := binary.Uvarint(canonical[1:]); size > 0 && 1+size < len(canonical) {
			return int(canonical[1+size]) % Groups
		}
	}
	return Group(canonical)
}

// OfRow returns the key of engine.State for the row that r changes.
func OfRow(r *engine.Record) value.Value {
	if r.Identity == nil {
		return r.Key
	}
	return Sub(Group(Append(nil, r.Key)), Append(nil, r.Identity.Key))
}

// GivenGroup returns the key group of the key that an identity was made for. It
// stays the same when that key is turned into bytes.
func GivenGroup(identity *engine.Identity) int { return Group(Append(nil, identity.Key.Get("key"))) }
