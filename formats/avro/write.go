package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/plaintext"
)

var (
	errUnlisted = errors.New("the schema has no such field; add it there, or remove it with map")
	errTwice    = errors.New("it occurs twice, and Avro holds one value for a name")
	errMissing  = errors.New("the record lacks it; set it with map, or set avro_missing_as_null")
	errRequired = errors.New("the record lacks it, and the schema does not allow null there; set it with map")
)

// writer turns a value into Avro's binary encoding, and fails rather than change it.
type writer struct {
	missingAsNull bool
	buf           []byte
	// members holds the fields of each record that is open, in the schema's order.
	members []value.Value
}

// message leaves the body of a message in buf.
func (w *writer) message(root *node, v value.Value) error {
	w.buf, w.members = w.buf[:0], w.members[:0]
	if err := w.write(root, v); err != nil {
		return err
	}
	if root.avroType == typeBytes {
		// Confluent's deserializers expect a message of plain bytes without its length.
		_, size := binary.Varint(w.buf)
		w.buf = slices.Delete(w.buf, 0, size)
	}
	return nil
}

func (w *writer) long(n int64) { w.buf = binary.AppendVarint(w.buf, n) }

func (w *writer) sized(s string) {
	w.long(int64(len(s)))
	w.buf = append(w.buf, s...)
}

func (w *writer) write(n *node, v value.Value) error {
	switch kind := v.Kind(); {
	case n.avroType == typeUnion:
		return w.writeUnion(n, v)
	case n.isDecimal && kind != value.KindObject:
		return w.writeDecimal(v)
	case n.name == anythingName && kind != value.KindObject:
		return w.writeAnything(n, v)
	case n.avroType == typeRecord && kind == value.KindObject, n.isEntry && kind == value.KindArray:
		return w.writeRecord(n, v)
	case n.avroType == typeArray && kind == value.KindArray, n.avroType == typeMap && kind == value.KindObject:
		return w.writeBlock(n, v)
	case n.meaning != nil:
		stored, err := n.meaning.lower(v)
		if err != nil {
			return err
		}
		return w.writeScalar(n, stored)
	default:
		return w.writeScalar(n, v)
	}
}

func (w *writer) writeRecord(n *node, v value.Value) error {
	start := len(w.members)
	w.members = append(w.members, make([]value.Value, len(n.fields))...)
	next := 0
	for name, member := range v.Fields() {
		i, listed := next, next < len(n.fields)
		if v.Kind() == value.KindObject && (!listed || n.fields[i].name != name) {
			i, listed = n.place[name]
		}
		switch {
		case !listed:
			return inField(name, errUnlisted)
		case !w.members[start+i].Missing():
			return inField(name, errTwice)
		}
		w.members[start+i], next = member, i+1
	}
	for i, f := range n.fields {
		member := w.members[start+i]
		if member.Missing() {
			if f.nullBranch < 0 && f.avroType != typeNull {
				return inField(f.name, errRequired)
			}
			if !w.missingAsNull {
				return inField(f.name, errMissing)
			}
			member = value.Null()
		}
		if err := w.write(f.node, member); err != nil {
			return inField(f.name, err)
		}
	}
	w.members = w.members[:start]
	return nil
}

func (w *writer) writeDecimal(v value.Value) error {
	number, _ := numeric(v).Decimal() // lower reports what is no number.
	scaled, err := newDecimal(0, number.Scale(), 0)
	if err != nil {
		return err
	}
	w.long(int64(number.Scale()))
	return w.write(&node{avroType: typeBytes, meaning: scaled}, v)
}

func (w *writer) writeBlock(n *node, v value.Value) error {
	if v.HasFields() {
		w.long(int64(v.Len()))
	}
	seen := map[string]bool{}
	for name, item := range v.Fields() {
		if n.avroType == typeMap {
			switch {
			case seen[name]:
				return inField(name, errTwice)
			case !utf8.ValidString(name):
				return inField(name, errNotUTF8)
			}
			seen[name] = true
			w.sized(name)
		}
		if err := w.write(n.items, item); err != nil {
			return inField(name, err)
		}
		// Each item has a null for every field that only the others have.
		if len(w.buf) > engine.MaxRecordSize {
			return errTooLarge
		}
	}
	w.long(0)
	return nil
}

func (w *writer) writeUnion(n *node, v value.Value) error {
	i := n.soleBranch()
	switch {
	case v.Kind() == value.KindNull && n.nullBranch >= 0:
		i = n.nullBranch
	case i >= 0:
	case v.Kind() == value.KindObject:
		i, v = n.branchForObject(v)
	case v.Kind() == value.KindArray:
		i = n.branchOfType(typeArray)
	default:
		return w.writeScalarBranch(n, v)
	}
	if i < 0 {
		return mismatch(v, typeUnion)
	}
	w.long(int64(i))
	return w.write(n.branches[i], v)
}

// writeScalarBranch takes the first branch that holds v, preferring those that give back its kind.
func (w *writer) writeScalarBranch(n *node, v value.Value) error {
	start := len(w.buf)
	for _, sameKind := range [...]bool{true, false} {
		for i, branch := range n.branches {
			if (branch.kind() == v.Kind()) != sameKind {
				continue
			}
			w.long(int64(i))
			if w.write(branch, v) == nil {
				return nil
			}
			w.buf = w.buf[:start]
		}
	}
	return mismatch(v, typeUnion)
}

func (n *node) branchOfType(avroType string) int {
	return slices.IndexFunc(n.branches, func(b *node) bool { return b.avroType == avroType })
}

// branchForObject returns the branch that an object names, with what it holds for it.
// Failing that, it returns the first record that has all of the object's fields, or the map, or -1.
func (n *node) branchForObject(object value.Value) (int, value.Value) {
	var names []string
	var content value.Value
	for name, member := range object.Fields() {
		names, content = append(names, name), member
	}
	if len(names) == 1 {
		if i := slices.IndexFunc(n.branches, func(b *node) bool { return b.label() == names[0] }); i >= 0 {
			return i, content
		}
	}
	for i, branch := range n.branches {
		unlisted := func(name string) bool { _, listed := branch.place[name]; return !listed }
		if branch.avroType == typeRecord && !slices.ContainsFunc(names, unlisted) {
			return i, object
		}
	}
	return n.branchOfType(typeMap), object
}

var storedKinds = map[string]value.Kind{
	typeBoolean: value.KindBool, typeInt: value.KindInt32, typeLong: value.KindInt64, typeFloat: value.KindDouble, typeDouble: value.KindDouble,
	typeString: value.KindString, typeEnum: value.KindString, typeBytes: value.KindBinary, typeFixed: value.KindBinary,
}

// kind returns the kind that a scalar type is read as.
func (n *node) kind() value.Kind {
	if n.meaning != nil {
		return n.meaning.kind()
	}
	return storedKinds[n.avroType]
}

// writeScalar may leave bytes in buf when it fails.
func (w *writer) writeScalar(n *node, v value.Value) error {
	fits, wanted := false, n.label()
	switch n.avroType {
	case typeNull:
		fits = v.Kind() == value.KindNull
	case typeBoolean:
		truth := v.Bool() || v.Text() == "true"
		fits = truth || v.Kind() == value.KindBool || v.Text() == "false"
		w.buf = append(w.buf, value.Bool(truth).Payload()...)
	case typeInt, typeLong:
		i, isInteger := numeric(v).ExactInt()
		fits = isInteger && n.holds(i)
		w.long(i)
	case typeFloat:
		var f float32
		f, fits = numeric(v).ExactFloat()
		w.buf = binary.LittleEndian.AppendUint32(w.buf, math.Float32bits(f))
	case typeDouble:
		var f float64
		f, fits = numeric(v).ExactDouble()
		w.buf = binary.LittleEndian.AppendUint64(w.buf, math.Float64bits(f))
	case typeString:
		return w.writeString(n, v)
	case typeEnum:
		i, listed := n.place[v.Text()]
		fits = listed
		w.long(int64(i))
	case typeBytes:
		_, bytes := v.Binary()
		fits = v.Kind() == value.KindBinary
		w.sized(bytes)
	case typeFixed:
		_, bytes := v.Binary()
		if fits = v.Kind() == value.KindBinary && len(bytes) == n.size; !fits {
			wanted = fmt.Sprintf("%s, of %d bytes,", n.name, n.size)
		}
		w.buf = append(w.buf, bytes...)
	}
	if !fits {
		return mismatch(v, wanted)
	}
	return nil
}

// holds reports whether an integer type has room for i.
func (n *node) holds(i int64) bool {
	switch n.connect.Type {
	case schema.Int8:
		return int64(int8(i)) == i
	case schema.Int16:
		return int64(int16(i)) == i
	default:
		return n.avroType == typeLong || int64(int32(i)) == i
	}
}

func (w *writer) writeString(n *node, v value.Value) (err error) {
	if v.Kind() != value.KindString && n.declared().Logical() == schema.LogicalJSON {
		if v, err = n.declared().Interpret(v); err != nil {
			return err
		}
	}
	if kind := v.Kind(); kind == value.KindNull || kind == value.KindObject || kind == value.KindArray {
		return mismatch(v, typeString)
	}
	text, err := plaintext.Of(v)
	if err != nil {
		return err
	}
	if n.logicalType == logicalUUID {
		if _, isUUID := uuidBytes(text); !isUUID {
			return mismatch(v, logicalUUID)
		}
	}
	w.sized(text)
	return nil
}
