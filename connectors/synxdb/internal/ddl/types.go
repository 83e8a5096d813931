package ddl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"streamctl/engine/schema"
)

// baseType is a type under the name that PostgreSQL's format_type gives it.
type baseType string

const (
	boolean     baseType = "boolean"
	smallint    baseType = "smallint"
	integer     baseType = "integer"
	bigint      baseType = "bigint"
	numeric     baseType = "numeric"
	float4      baseType = "real"
	float8      baseType = "double precision"
	char        baseType = "character"
	varchar     baseType = "character varying"
	text        baseType = "text"
	bytea       baseType = "bytea"
	date        baseType = "date"
	timeOfDay   baseType = "time without time zone"
	timetz      baseType = "time with time zone"
	timestamp   baseType = "timestamp without time zone"
	timestamptz baseType = "timestamp with time zone"
	interval    baseType = "interval"
	uuid        baseType = "uuid"
	json        baseType = "json"
	jsonb       baseType = "jsonb"
	bit         baseType = "bit" // stands for a boolean or for a varbit, by its length
	varbit      baseType = "bit varying"
)

// typeNames lists each type's names in PostgreSQL, MySQL, Oracle and SQL Server.
// Where they disagree on a name, it goes to the type that holds more.
var typeNames = map[baseType]string{
	boolean:     "boolean, bool",
	smallint:    "smallint, int2, tinyint, smallserial, year",
	integer:     "integer, int, int4, mediumint, serial",
	bigint:      "bigint, int8, bigserial",
	numeric:     "numeric, decimal, dec, number",
	float4:      "real, float4, binary_float",
	float8:      "double precision, double, float, float8, binary_double",
	char:        "character, char, nchar",
	varchar:     "character varying, char varying, varchar, varchar2, nvarchar, nvarchar2",
	text:        "text, tinytext, mediumtext, longtext, ntext, clob, nclob, enum, set",
	bytea:       "bytea, binary, varbinary, blob, tinyblob, mediumblob, longblob, raw, image",
	date:        "date",
	timeOfDay:   "time",
	timetz:      "timetz",
	timestamp:   "timestamp, datetime, datetime2, smalldatetime",
	timestamptz: "timestamptz, datetimeoffset",
	interval:    "interval",
	uuid:        "uuid, uniqueidentifier",
	json:        "json",
	jsonb:       "jsonb",
	bit:         "bit",
	varbit:      "bit varying, varbit",
}

type typeName struct {
	phrase string
	base   baseType
}

// typesLongestFirst tries "double precision" before "double".
var typesLongestFirst = func() (names []typeName) {
	for base, phrases := range typeNames {
		for phrase := range strings.SplitSeq(phrases, ", ") {
			names = append(names, typeName{phrase, base})
		}
	}
	slices.SortFunc(names, func(a, b typeName) int { return len(b.phrase) - len(a.phrase) })
	return names
}()

// PostgreSQL's limits. A type beyond them loses its bound.
const (
	maxLength    = 10 << 20
	maxPrecision = 1000
)

type columnType struct {
	base baseType
	// size is the length of a string or the precision of a numeric. Zero is no bound.
	size, scale int
	array       bool
}

func (t columnType) String() string {
	name := string(t.base)
	switch {
	case t.size > 0 && t.base == numeric:
		name += fmt.Sprintf("(%d,%d)", t.size, t.scale)
	case t.size > 0:
		name += fmt.Sprintf("(%d)", t.size)
	}
	if t.array {
		name += "[]"
	}
	return name
}

// parseType reads a text that holds only a type.
func parseType(source string) (columnType, error) {
	tokens, err := lex(source, false)
	if err != nil {
		return columnType{}, err
	}
	p := parser{tokens: tokens}
	t := p.columnType()
	return t, p.finish()
}

func (p *parser) columnType() columnType {
	i := slices.IndexFunc(typesLongestFirst, func(n typeName) bool { return p.accept(n.phrase) })
	if i < 0 {
		p.expected("a type that has a counterpart in PostgreSQL")
		return columnType{}
	}
	t := columnType{base: typesLongestFirst[i].base}
	if p.accept("(") {
		t.size, t.scale = p.typeArguments()
		p.expect(")")
	}
	if zoned, can := withZone[t.base]; can && !p.accept("without time zone") && (p.accept("with time zone") || p.accept("with local time zone")) {
		t.base = zoned
	}
	if unsigned := p.accept("unsigned"); p.accept("zerofill") || unsigned {
		t = cmp.Or(withoutSign[t.base], t)
	}
	t.array = p.accept("[ ]")
	return t.normalized()
}

var (
	withZone    = map[baseType]baseType{timeOfDay: timetz, timestamp: timestamptz}
	withoutSign = map[baseType]columnType{smallint: {base: integer}, integer: {base: bigint}, bigint: {base: numeric, size: 20}}
)

// typeArguments returns a size of zero for those that set no bound.
func (p *parser) typeArguments() (size, scale int) {
	switch {
	case p.peek().kind == stringToken:
		p.list(func() { p.take("a string", stringToken) })
		return 0, 0
	case p.accept("max"), p.accept("*"):
	default:
		size = p.number()
	}
	switch {
	case p.accept("char"), p.accept("byte"):
	case p.accept(", -"):
		size += p.number()
	case p.accept(","):
		scale = p.number()
	}
	return size, scale
}

// normalized drops the arguments that PostgreSQL's type does not take, or that would make it hold less.
func (t columnType) normalized() columnType {
	plain := columnType{base: t.base, array: t.array}
	switch {
	case t.base == bit && t.size <= 1:
		plain.base = boolean
	case t.base == bit:
		plain.base = varbit
	case t.base == numeric && t.size > 0 && t.size <= maxPrecision && t.scale <= t.size:
		return t
	case (t.base == char || t.base == varchar) && t.size > maxLength:
		plain.base = text
	case t.base == char:
		plain.size = max(t.size, 1)
	case t.base == varchar:
		plain.size = t.size
	}
	return plain
}

// logicalTypes lists the types whose widening the model of types decides.
var logicalTypes = map[baseType]schema.Logical{
	smallint: schema.LogicalInt16, integer: schema.LogicalInt32, bigint: schema.LogicalInt64, numeric: schema.LogicalDecimal,
	float4: schema.LogicalFloat, float8: schema.LogicalDouble,
	date: schema.LogicalDate, timestamp: schema.LogicalLocalTimestamp, timeOfDay: schema.LogicalTime, interval: schema.LogicalInterval,
}

func (t columnType) schema() *schema.Schema {
	if t.base == numeric && t.size > 0 {
		return schema.DecimalOf(t.size, t.scale)
	}
	return schema.Of(logicalTypes[t.base])
}

// holds reports whether every value of other fits t unchanged.
func (t columnType) holds(other columnType) bool {
	switch {
	case t == other:
		return true
	case t.array != other.array:
		return false
	case t.base == text || t.base == varchar && t.size == 0:
		return other.base == char || other.base == varchar || other.base == text
	case t.base == varchar && other.base == varchar, (t.base == varchar || t.base == char) && other.base == char:
		return other.size > 0 && t.size >= other.size
	case logicalTypes[t.base] == "" || logicalTypes[other.base] == "":
		return false
	}
	own := t.schema()
	return schema.Widen(own, other.schema()) == own
}
