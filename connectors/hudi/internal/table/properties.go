package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	javaprops "github.com/magiconair/properties"

	"streamctl/internal/objects"
)

const (
	propertiesFile = ".hoodie/hoodie.properties"

	keyName         = "hoodie.table.name"
	keyType         = "hoodie.table.type"
	keyVersion      = "hoodie.table.version"
	keyLayout       = "hoodie.timeline.layout.version"
	keyBaseFormat   = "hoodie.table.base.file.format"
	keyMetaFields   = "hoodie.populate.meta.fields"
	keyMerger       = "hoodie.compaction.record.merger.strategy"
	keyRecordKey    = "hoodie.table.recordkey.fields"
	keyPartitions   = "hoodie.table.partition.fields"
	keyKeyGenerator = "hoodie.table.keygenerator.class"
	keyHiveStyle    = "hoodie.datasource.write.hive_style_partitioning"
	keyURLEncode    = "hoodie.datasource.write.partitionpath.urlencode"
	keyDropColumns  = "hoodie.datasource.write.drop.partition.columns"
	keyPayload      = "hoodie.compaction.payload.class"
	keyCreateSchema = "hoodie.table.create.schema"
	// keyBuckets marks a table that streamctl created. It is 0 for one that is appended to.
	keyBuckets = "streamctl.bucket.count"

	typeCopyOnWrite, typeMergeOnRead = "COPY_ON_WRITE", "MERGE_ON_READ"
	// payloadMerger leaves merging to the payload class.
	payloadMerger     = "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5"
	latestWinsPayload = "org.apache.hudi.common.model.OverwriteWithLatestAvroPayload"
	connectPayload    = "org.apache.hudi.common.model.HoodieAvroPayload"
)

// Definition is what is fixed when a table is created.
type Definition struct {
	Name        string   `json:"name"`
	CopyOnWrite bool     `json:"copy_on_write,omitempty"`
	Key         []string `json:"key,omitempty"`
	PartitionBy []string `json:"partition_by,omitempty"`
	// Buckets is the number of file groups in a partition that takes upserts, and zero for appends.
	Buckets int `json:"buckets,omitempty"`
	// Another writer's table may have folders that are named by the value alone, or that are not escaped.
	BareFolders bool `json:"bare_folders,omitempty"`
	Unescaped   bool `json:"unescaped,omitempty"`
	// NamedKey says that a key of one field has the field's name in it too, as some of Hudi's releases write it.
	NamedKey bool `json:"named_key,omitempty"`
}

// Upserts reports whether a row replaces the one with its key.
func (d *Definition) Upserts() bool { return d.Buckets > 0 }

// RowsCanMove reports whether the key leaves open which partition a row is in.
func (d *Definition) RowsCanMove() bool {
	return d.Upserts() && slices.ContainsFunc(d.PartitionBy, func(field string) bool { return !slices.Contains(d.Key, field) })
}

func (d *Definition) equal(other *Definition) bool {
	return d.CopyOnWrite == other.CopyOnWrite && d.Buckets == other.Buckets && d.BareFolders == other.BareFolders && d.Unescaped == other.Unescaped &&
		slices.Equal(d.Key, other.Key) && slices.Equal(d.PartitionBy, other.PartitionBy)
}

type properties struct {
	Definition
	createSchema string
	// foreign says that another writer created the table.
	foreign bool
	// latestWins says that readers let the last record of a key win, as compaction here does.
	latestWins bool
	// takesLogs says that all readers merge log files in that way.
	takesLogs bool
	// parquetMarkers says that a partition's marker is a Parquet file, for readers that take every file for one.
	parquetMarkers bool
}

// readProperties returns nil if there is no table.
func readProperties(ctx context.Context, store objects.Store) (*properties, error) {
	data, err := objects.Get(ctx, store, propertiesFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return parseProperties(data)
}

func parseProperties(data []byte) (*properties, error) {
	all, err := (&javaprops.Loader{Encoding: javaprops.ISO_8859_1, DisableExpansion: true}).LoadBytes(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", propertiesFile, err)
	}
	s := settings{all}
	p := &properties{
		Definition: Definition{
			Name: s.get(keyName), CopyOnWrite: !s.isOneOf(keyType, typeMergeOnRead), Key: s.list(keyRecordKey),
			BareFolders: !s.isTrue(keyHiveStyle), Unescaped: !s.isTrue(keyURLEncode),
		},
		createSchema: s.get(keyCreateSchema), foreign: s.get(keyBuckets) == "", parquetMarkers: s.isTrue("hoodie.partition.metafile.use.base.format"),
	}
	for _, field := range s.list(keyPartitions) {
		name, _, _ := strings.Cut(field, ":") // The custom key generator adds a kind.
		p.PartitionBy = append(p.PartitionBy, name)
	}
	byPayload := s.isOneOf(keyMerger, "", payloadMerger)
	p.takesLogs = byPayload && s.isOneOf(keyPayload, "", latestWinsPayload) && s.get("hoodie.table.precombine.field") == ""
	p.latestWins = p.takesLogs || byPayload && s.get(keyPayload) == connectPayload
	if !p.foreign {
		if p.Buckets, err = strconv.Atoi(s.get(keyBuckets)); err != nil || p.Buckets < 0 {
			return nil, fmt.Errorf("%s: %s is not a count", propertiesFile, keyBuckets)
		}
	}
	return p, s.refusal()
}

// refineKey takes a key of nested fields for the table's, since the Connect sink records only the columns that they are in.
func (p *properties) refineKey(key []string) {
	if p.foreign && slices.EqualFunc(key, p.Key, func(field, column string) bool { return strings.HasPrefix(field+".", column+".") }) {
		p.Key = key
	}
}

// settings is the content of the properties file.
type settings struct{ all *javaprops.Properties }

// get returns the value of the first of the keys that has one.
func (s settings) get(keys ...string) string {
	for _, key := range keys {
		if text := strings.TrimSpace(s.all.GetString(key, "")); text != "" {
			return text
		}
	}
	return ""
}

func (s settings) list(key string) []string {
	return strings.FieldsFunc(s.get(key), func(r rune) bool { return r == ',' || r == ' ' })
}

func (s settings) isOneOf(key string, values ...string) bool {
	return slices.ContainsFunc(values, func(v string) bool { return strings.EqualFold(s.get(key), v) })
}

func (s settings) isTrue(key string) bool { return s.isOneOf(key, "true") }

func (d *Definition) encode(schema string) []byte {
	const database = "default"
	tableType, generator := typeMergeOnRead, "Complex"
	if d.CopyOnWrite {
		tableType = typeCopyOnWrite
	}
	switch {
	case len(d.PartitionBy) == 0:
		generator = "Nonpartitioned"
	case len(d.PartitionBy) == 1 && len(d.Key) <= 1:
		generator = "Simple"
	}
	var text bytes.Buffer
	for _, pair := range [][2]string{
		{keyName, d.Name},
		{"hoodie.database.name", database},
		{keyType, tableType},
		{keyVersion, "6"},
		{keyLayout, "1"},
		{"hoodie.table.timeline.timezone", "UTC"},
		{"hoodie.archivelog.folder", "archived"},
		{keyBaseFormat, "PARQUET"},
		{keyMetaFields, "true"},
		{keyRecordKey, strings.Join(d.Key, ",")},
		{keyPartitions, strings.Join(d.PartitionBy, ",")},
		{keyKeyGenerator, "org.apache.hudi.keygen." + generator + "KeyGenerator"},
		{keyHiveStyle, strconv.FormatBool(!d.BareFolders)},
		{keyURLEncode, strconv.FormatBool(!d.Unescaped)},
		{keyDropColumns, "false"},
		{keyPayload, latestWinsPayload},
		{keyMerger, payloadMerger},
		{keyCreateSchema, schema},
		{"hoodie.table.checksum", strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(database+"."+d.Name))), 10)},
		{keyBuckets, strconv.Itoa(d.Buckets)},
	} {
		if pair[1] != "" {
			// Names are valid in Avro, so a colon is all that needs an escape. hudi-rs knows no other.
			fmt.Fprintf(&text, "%s=%s\n", pair[0], strings.ReplaceAll(pair[1], ":", `\:`))
		}
	}
	return text.Bytes()
}

func (t *Table) create(ctx context.Context, d *Definition, schema string) error {
	if err := t.options.CheckOwner(ctx); err != nil {
		return err
	}
	for _, folder := range []string{".hoodie/.schema", ".hoodie/archived"} {
		if err := t.store.MakeFolder(ctx, folder); err != nil {
			return err
		}
	}
	return t.put(ctx, propertiesFile, d.encode(schema))
}

// put creates a file. One that is there already came from the same claim, and is as good.
func (t *Table) put(ctx context.Context, name string, data []byte) error {
	if err := objects.Put(ctx, t.store, name, data); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
