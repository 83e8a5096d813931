package hudi

import (
	"bytes"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"streamctl/connectors/hudi/huditest"
	"streamctl/engine/value/valuetest"
)

// foreignTable returns another writer's table with one row. Later properties replace earlier ones.
func foreignTable(t *testing.T, keys, row string, properties ...string) huditest.Table {
	j, table := newJob(t, "operation: append\n"+keys)
	j.Commit(valuetest.Records("append - " + row))
	disown(t, table)
	edit(t, table, ".hoodie/hoodie.properties", `\z`, strings.Join(properties, "\n")+"\n")
	return table
}

func TestPropertiesAreFollowedOrRefused(t *testing.T) {
	const generator, noGenerator = "hoodie.table.keygenerator.class=org.apache.hudi.keygen.", "hoodie.table.keygenerator.class=\n"
	for properties, refusal := range map[string]string{
		"hoodie.table.type=OTHER":                                                   "unknown type",
		"hoodie.timeline.layout.version=0":                                          "layout",
		"hoodie.table.ro.file.format=ORC":                                           "not Parquet",
		"hoodie.table.cdc.enabled=TRUE":                                             "log of changes",
		"hoodie.index.type=BUCKET":                                                  "bucket index",
		"hoodie.table.secondary.indexes.metadata=[{}]":                              "secondary indexes",
		"hoodie.table.keygenerator.class=com.acme.SimpleKeys":                       "com.acme.SimpleKeys",
		generator + "TimestampBasedKeyGenerator":                                    "timestamp key generator",
		noGenerator + "hoodie.keygen.timebased.output.dateformat=yyyy":              "timestamp key generator",
		noGenerator + "hoodie.table.partition.fields=city:TIMESTAMP":                "timestamp key generator",
		"hoodie.table.recordkey.fields=city":                                        `"1" stands for "oslo"`,
		"hoodie.table.partition.fields=id":                                          `"city=oslo" stands for "id=1"`,
		"hoodie.datasource.write.hive_style_partitioning=false":                     `"city=oslo" stands for "oslo"`,
		"hoodie.datasource.write.hive_style_partitioning=TRUE":                      "",
		"hoodie.keygen.timebased.output.dateformat=yyyy":                            "",
		generator + "CustomKeyGenerator\nhoodie.table.partition.fields=city:simple": "",
	} {
		t.Run(properties, func(t *testing.T) {
			table := foreignTable(t, "key: id\npartition_by: city", `{"id":1,"city":"oslo"}`, properties)
			files := table.Files("")
			_, err := jobOn(t, table, "").Run(nil, commits(`append - {"id":2,"city":"rome"}`))
			if refusal != "" {
				wantError(t, err, refusal)
				huditest.Want(t, table.Files(""), files...)
				return
			}
			must(t, err)
			huditest.Want(t, table.Rows("_hoodie_record_key", "_hoodie_partition_path"), "1|city=oslo", "2|city=rome")
		})
	}
}

func TestKeyWithItsFieldsNameIsFollowed(t *testing.T) {
	j, table := newJob(t, "operation: append\nkey: text")
	j.Commit(valuetest.Records(`append - {"id":1,"text":"id:1"}`))
	disown(t, table)
	edit(t, table, ".hoodie/hoodie.properties", `fields=text`, "fields=id")
	j = jobOn(t, table, "")
	j.Commit(valuetest.Records(`append - {"id":2}`))
	j.Commit(valuetest.Records(`append - {"id":3}`))
	huditest.Want(t, table.Rows("_hoodie_record_key"), "id:1", "id:2", "id:3")
}

func TestColumnsMatchedByIDAreRefused(t *testing.T) {
	table := foreignTable(t, "", `{"id":1}`)
	edit(t, table, ".hoodie/"+table.Commits()[0], `"schema":`, `"latest_schema":"{}","schema":`)
	_, err := jobOn(t, table, "").Start(nil)
	wantError(t, err, "matched by id")
}

func TestMarkersInParquet(t *testing.T) {
	table := foreignTable(t, "partition_by: city", `{"city":"oslo"}`, "hoodie.partition.metafile.use.base.format=true")
	jobOn(t, table, "").Commit(valuetest.Records(`append - {"city":"rome"}`))
	marker := table.File("city=rome/.hoodie_partition_metadata.parquet")
	file, err := parquet.OpenFile(bytes.NewReader(marker), int64(len(marker)))
	must(t, err)
	if depth, _ := file.Lookup("partitionDepth"); depth != "1" || len(table.Files("city=rome")) != 2 {
		t.Errorf("the depth is %q, and the files are %v", depth, table.Files("city=rome"))
	}
}

func TestSchemaComesFromTheNewestFile(t *testing.T) {
	const emptySchema = `"schema":"(?:[^"\\]|\\.)*"`
	for _, tableType := range []string{copyOnWrite, mergeOnRead} {
		t.Run(tableType, func(t *testing.T) {
			j, table := newJob(t, "table_type: "+tableType)
			j.Commit(commits(`append - {"id":1}`, `append - {"id":2,"note":"x"}`)...)
			disown(t, table)
			for _, name := range table.Commits() {
				edit(t, table, ".hoodie/"+name, emptySchema, `"schema":""`)
			}
			play(t, jobOn(t, table, "compact_after: 1"), commits("append - {\"id\":3}\nappend - {\"note\":4}"), "the column is string")
			huditest.Want(t, table.Rows("id", "note"), "1|null", "2|x", "3|null")
		})
	}
}

func TestRewriteKeepsAColumnThatAnotherWriterHasDropped(t *testing.T) {
	table := foreignTable(t, "table_type: copy_on_write", `{"old":"x","id":1}`)
	edit(t, table, ".hoodie/"+table.Commits()[0], `\\"name\\":\\"old\\"`, `\"name\":\"new\"`)
	j := jobOn(t, table, "")
	j.Commit(commits(`append - {"id":2,"new":"y"}`, `append - {"id":3}`)...)
	huditest.Want(t, table.Rows("id", "old", "new"), "1|x|null", "2|null|y", "3|null|null")
	if files := table.Rows("_hoodie_file_name"); files[0] != files[2] {
		t.Errorf("the rows lie in %v, so none was rewritten", files)
	}
}
