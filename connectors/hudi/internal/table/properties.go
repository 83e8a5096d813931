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
	get := func(key string) string { return strings.TrimSpace(all.GetString(key, "")) }
	list := func(key string) []string {
		return strings.FieldsFunc(get(key), func(r rune) bool { return r == ',' || r == ' ' })
	}
	p := &properties{
		Definition: Definition{
			Name: get(keyName), CopyOnWrite: get(keyType) != "MERGE_ON_READ", Key: list(keyRecordKey), PartitionBy: list(keyPartitions),
			BareFolders: get(keyHiveStyle) != "true", Unescaped: get(keyURLEncode) != "true",
		},
		createSchema: get(keyCreateSchema), foreign: get(keyBuckets) == "",
	}
	p.takesLogs = slices.Contains([]string{"", latestWinsPayload}, get(keyPayload)) && get("hoodie.table.precombine.field") == ""
	p.latestWins = p.takesLogs || get(keyPayload) == connectPayload
	if !p.foreign {
		if p.Buckets, err = strconv.Atoi(get(keyBuckets)); err != nil || p.Buckets < 0 {
			return nil, fmt.Errorf("%s: %s is not a count", propertiesFile, keyBuckets)
		}
	}
	return p, refusal(get)
}

// refusal says why a table with such properties cannot be written.
func refusal(get func(key string) string) error {
	generator := get(keyKeyGenerator)
	switch {
	case get(keyVersion) != "6":
		return fmt.Errorf("it has table version %q, and streamctl writes only version 6 (Hudi 0.14 and 0.15); write to a new table", get(keyVersion))
	case get("hoodie.table.metadata.partitions")+get("hoodie.table.metadata.partitions.inflight") != "":
		return errors.New("it has a metadata table, whose index of files would hide new ones from readers; delete that with Hudi, by writing once with hoodie.metadata.enable=false")
	case !slices.Contains([]string{"", "PARQUET"}, get("hoodie.table.base.file.format")):
		return errors.New("its base files are not Parquet; write to a new table")
	case get("hoodie.populate.meta.fields") == "false":
		return errors.New("its rows have no meta columns (hoodie.populate.meta.fields); write to a new table")
	case get(keyDropColumns) == "true":
		return fmt.Errorf("its files leave out the partition columns (%s); write to a new table", keyDropColumns)
	case get("hoodie.table.cdc.enabled") == "true":
		return errors.New("it keeps a log of changes (hoodie.table.cdc.enabled), which streamctl does not write; write to a new table")
	case get("hoodie.bootstrap.base.path") != "":
		return errors.New("its rows lie in another folder (hoodie.bootstrap.base.path); write to a new table")
	case get(keyPartitions) != "" && generator != "" && !strings.Contains(generator, ".Simple") && !strings.Contains(generator, ".Complex"):
		return fmt.Errorf("its folders are named by %s, which streamctl cannot follow; write to a new table", generator)
	default:
		return nil
	}
}

func (d *Definition) encode(schema string) []byte {
	const database = "default"
	tableType, generator := "MERGE_ON_READ", "Complex"
	if d.CopyOnWrite {
		tableType = "COPY_ON_WRITE"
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
		{"hoodie.timeline.layout.version", "1"},
		{"hoodie.table.timeline.timezone", "UTC"},
		{"hoodie.archivelog.folder", "archived"},
		{"hoodie.table.base.file.format", "PARQUET"},
		{"hoodie.populate.meta.fields", "true"},
		{keyRecordKey, strings.Join(d.Key, ",")},
		{keyPartitions, strings.Join(d.PartitionBy, ",")},
		{keyKeyGenerator, "org.apache.hudi.keygen." + generator + "KeyGenerator"},
		{keyHiveStyle, strconv.FormatBool(!d.BareFolders)},
		{keyURLEncode, strconv.FormatBool(!d.Unescaped)},
		{keyDropColumns, "false"},
		{keyPayload, latestWinsPayload},
		{"hoodie.compaction.record.merger.strategy", "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5"},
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
