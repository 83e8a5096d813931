package avro

import "slices"

// lacksEmptyValue reports whether the record n has a field of that name which cannot hold the empty string.
func (n *node) lacksEmptyValue(name string) bool {
	i, found := n.place[name]
	if !found || n.avroType != typeRecord {
		return false
	}
	holdsEmpty := func(n *node) bool {
		return (n.avroType == typeString || n.avroType == typeBytes) && n.logicalType == ""
	}
	return !holdsEmpty(n.fields[i].node) && !slices.ContainsFunc(n.fields[i].branches, holdsEmpty)
}
