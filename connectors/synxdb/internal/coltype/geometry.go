package coltype

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// shapeName returns the type of PostgreSQL's own that Debezium has written as a Geometry, or nothing.
func shapeName(geometry value.Value) string {
	if name := geometry.Get("extensions").Get("type").Text(); slices.Contains([]string{"box", "lseg", "path", "polygon"}, name) {
		return name
	}
	return ""
}

func hasReferenceSystem(geometry value.Value) bool { return geometry.Get("srid").Int() != 0 }

// appendShape writes Debezium's objects for PostgreSQL's own geometric types.
func (t *Type) appendShape(dst []byte, v value.Value, s *schema.Schema) ([]byte, error) {
	var format string
	var numbers []value.Value
	switch center := v.Get("center"); {
	case v.Kind() == value.KindString && t.Maker == User:
		return append(dst, v.Text()...), nil
	case hasReferenceSystem(v) && t.name == "point" && t.Maker != User && !t.Array:
		return dst, t.widenTo(sqlJSONB)
	case hasReferenceSystem(v):
		return dst, fmt.Errorf("a %s column would lose the SRID; give the column the type jsonb, or PostGIS's geometry", t.name)
	case t.name == "point" && hasOnly(v, "x", "y", "wkb", "srid"):
		format, numbers = "(%s,%s)", []value.Value{v.Get("x"), v.Get("y")}
	case t.name == "line" && hasOnly(v, "a", "b", "c"):
		format, numbers = "{%s,%s,%s}", []value.Value{v.Get("a"), v.Get("b"), v.Get("c")}
	case t.name == "circle" && hasOnly(v, "center", "radius"):
		format, numbers = "<(%s,%s),%s>", []value.Value{center.Get("x"), center.Get("y"), v.Get("radius")}
	case t.name == shapeName(v):
		return appendOutline(dst, v)
	default:
		return dst, t.mismatch(v, s)
	}
	return appendNumbers(dst, format, numbers)
}

// hasOnly reports whether v is an object that has no members but these.
func hasOnly(v value.Value, names ...string) bool {
	for name := range v.Fields() {
		if !slices.Contains(names, name) {
			return false
		}
	}
	return v.Kind() == value.KindObject
}

// appendNumbers fills a format. The database refuses what is no number.
func appendNumbers(dst []byte, format string, numbers []value.Value) ([]byte, error) {
	texts := make([]any, len(numbers))
	for i, n := range numbers {
		text, err := appendUsual(nil, n)
		if err != nil {
			return dst, err
		}
		texts[i] = text
	}
	return fmt.Appendf(dst, format, texts...), nil
}

var errWKB = errors.New("the geometry's wkb is not the Well-Known Binary of its shape")

// appendOutline writes a box, a segment, a path or a polygon. Debezium repeats the first point of a ring at its end.
func appendOutline(dst []byte, geometry value.Value) ([]byte, error) {
	_, wkb := geometry.Get("wkb").Binary()
	points, isRing := readOutline([]byte(wkb))
	name, brackets := shapeName(geometry), "()"
	const boxRing = 5
	switch last := len(points) - 1; {
	case last < 0, isRing != (name == "box" || name == "polygon"), name == "box" && len(points) != boxRing:
		return dst, errWKB
	case name == "box":
		points = [][2]value.Value{points[0], points[2]}
	case isRing && last > 0 && points[last] == points[0]:
		points = points[:last]
	case !isRing && geometry.Get("extensions").Get("closed").Text() != "true":
		brackets = "[]"
	}
	var numbers []value.Value
	for _, point := range points {
		numbers = append(numbers, point[:]...)
	}
	return appendNumbers(dst, brackets[:1]+strings.Repeat(",(%s,%s)", len(points))[1:]+brackets[1:], numbers)
}

// wkbHeader is the size of the byte order and the type that start Well-Known Binary.
const wkbHeader = 5

func byteOrder(wkb []byte) binary.ByteOrder {
	if wkb[0] == 0 {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// readOutline returns the points of a LineString, or of a Polygon with one ring, and none for anything else.
func readOutline(wkb []byte) (points [][2]value.Value, isRing bool) {
	const lineString, polygon, countSize, pointSize = 2, 3, 4, 16
	if len(wkb) < wkbHeader+2*countSize {
		return nil, false
	}
	order, rest := byteOrder(wkb), wkb[wkbHeader:]
	switch kind := order.Uint32(wkb[1:]); {
	case kind == polygon && order.Uint32(rest) == 1:
		rest, isRing = rest[countSize:], true
	case kind != lineString:
		return nil, false
	}
	if uint64(order.Uint32(rest))*pointSize != uint64(len(rest)-countSize) {
		return nil, false
	}
	for point := range slices.Chunk(rest[countSize:], pointSize) {
		x, y := math.Float64frombits(order.Uint64(point)), math.Float64frombits(order.Uint64(point[pointSize/2:]))
		points = append(points, [2]value.Value{value.Double(x), value.Double(y)})
	}
	return points, isRing
}

// appendSpatial writes Debezium's object for PostGIS, which reads the hex digits of Well-Known Binary with the SRID inside.
func appendSpatial(dst []byte, v value.Value) ([]byte, error) {
	if v.Get("wkb").Kind() != value.KindBinary {
		return appendUsual(dst, v)
	}
	_, bytes := v.Get("wkb").Binary()
	wkb := []byte(bytes)
	if len(wkb) < wkbHeader {
		return dst, errWKB
	}
	const hasSRID = 0x20000000
	if order := byteOrder(wkb); hasReferenceSystem(v) && order.Uint32(wkb[1:])&hasSRID == 0 {
		wkb = slices.Insert(wkb, wkbHeader, 0, 0, 0, 0)
		order.PutUint32(wkb[1:], order.Uint32(wkb[1:])|hasSRID)
		order.PutUint32(wkb[wkbHeader:], uint32(v.Get("srid").Int()))
	}
	return hex.AppendEncode(dst, wkb), nil
}
