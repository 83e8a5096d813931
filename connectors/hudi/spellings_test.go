package hudi

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"streamctl/connectors/hudi/huditest"
	"streamctl/connectors/hudi/internal/rows"
	tables "streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

const (
	instantColumn = `{"name":"v","type":{"type":"long","logicalType":"timestamp-micros"}}`
	dateColumn    = `{"name":"v","type":{"type":"int","logicalType":"date"}}`
	decimalColumn = `{"name":"v","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}`
)

var instantSpellings = []string{
	`"2026-05-04T10:00:00Z"`, `"2026-05-04T10:00:00.000Z"`, `"2026-05-04T12:00:00+02:00"`, `"2026-05-04T10:00:00"`, `1777888800000000`,
}

func TestOneValueHasOneKeyAndOneFolder(t *testing.T) {
	for name, c := range map[string]struct {
		column, key, folder string
		spellings           []string
	}{
		"an instant": {instantColumn, "2026-05-04T10:00:00Z", "v=2026-05-04T10%3A00%3A00Z", instantSpellings},
		"a date":     {dateColumn, "20000", "v=2024-10-04", []string{`20000`, `"2024-10-04"`, `2e4`}},
		"a decimal":  {decimalColumn, "3.00", "v=3.00", []string{`"3.00"`, `3`, `"3.0"`, `"+03"`}},
	} {
		for stage, arrange := range stages {
			t.Run(name+"/"+stage, func(t *testing.T) {
				j, table := newJob(t, declaring(c.column)+"key: v\npartition_by: v")
				wantReasons(t, arrange(t, j, plainRows(c.spellings...)), nil)
				huditest.Want(t, table.Rows("_hoodie_record_key", "_hoodie_partition_path", "id"), fmt.Sprint(c.key, "|", c.folder, "|", len(c.spellings)-1))
				j.Commit(valuetest.Records(`delete {"v":` + c.spellings[1] + `}`))
				huditest.Want(t, table.Rows("id"))
			})
		}
	}
}

// spoolAsGiven adds rows with their keys and folders spelled as they come, as earlier releases did.
func spoolAsGiven(t *testing.T, j *huditest.Driver, d *tables.Definition, records []engine.Record) {
	p, err := j.Start(nil)
	must(t, err)
	w, _ := p.Committer.(*writer)
	target := w.byFolder[""]
	schema, err := rows.Empty(d.Name).Adopt(w.tables.declared, false)
	must(t, err)
	as := shape{d, schema}
	for _, r := range records {
		c := change{shape: as, spellings: &spellings{shape: as}}
		c.row, err = w.encoder.Encode(schema, r.Value)
		must(t, err)
		c.at, err = w.addresser.find(c.spellings, &r, r.Value, true)
		must(t, err)
		must(t, w.apply(target, &r, &c))
	}
	must(t, p.Checkpoint(false))
	must(t, p.Close())
}

func TestStoredSpellingsStay(t *testing.T) {
	for _, keys := range []string{"", "order_by: id"} {
		for _, partitionBy := range [][]string{nil, {"v"}, {"id"}} {
			for _, committed := range []bool{true, false} {
				t.Run(fmt.Sprint(keys, partitionBy, committed), func(t *testing.T) { checkStoredSpellings(t, keys, partitionBy, committed) })
			}
		}
	}
}

func checkStoredSpellings(t *testing.T, keys string, partitionBy []string, committed bool) {
	// Each row has a day of its own, and is later changed in the spelling of the next.
	var stored, changed, want []string
	for i, spelling := range instantSpellings[:4] {
		day := fmt.Sprint("-1", i, "T")
		stored = append(stored, strings.Replace(spelling, "-04T", day, 1))
		changed = append(changed, strings.Replace(instantSpellings[(i+1)%4], "-04T", day, 1))
		want = append(want, fmt.Sprint(strings.Trim(stored[i], `"`), "|", i+2))
	}
	// One instant has been stored twice.
	stored, changed = append(stored, instantSpellings[4], instantSpellings[2]), append(instantSpellings[:2:2], changed...)
	j, table := newJob(t, declaring(instantColumn)+keys)
	spoolAsGiven(t, j, &tables.Definition{Name: "t", Key: []string{"v"}, PartitionBy: partitionBy, Buckets: 4}, plainRows(stored...))
	if committed {
		j.Commit()
	}
	updates := plainRows(changed...)
	updates[1] = rowOf(9, updates[1].Value.Get("v"), nil)
	j.Commit(updates)
	got := table.Rows("_hoodie_record_key", "id")
	if !strings.HasSuffix(got[0], "|9") {
		t.Errorf("the instant that was stored twice is %s", got[0])
	}
	huditest.Want(t, got[1:], want...)
	if slices.Contains(partitionBy, "v") {
		huditest.Want(t, table.Rows("_hoodie_partition_path")[2:3], "v=2026-05-11T10%3A00%3A00.000Z")
	}
	for _, v := range changed {
		j.Commit(valuetest.Records(`delete {"v":` + v + `}`))
	}
	huditest.Want(t, table.Rows("id"))
}

func TestNewKeysAndFoldersFollowTheStoredOnes(t *testing.T) {
	j, table := newJob(t, declaring(dateColumn))
	spoolAsGiven(t, j, &tables.Definition{Name: "t", Key: []string{"id", "v"}, PartitionBy: []string{"v"}, Buckets: 4}, plainRows("20000"))
	j.Commit()
	j.Commit(plainRows(`"2024-10-04"`, `"2024-10-05"`))
	huditest.Want(t, table.Rows("_hoodie_record_key", "_hoodie_partition_path"), "id:0,v:20000|v=20000", "id:1,v:20001|v=20001")
}

func TestKeyThatWidensFromDateToTimestamp(t *testing.T) {
	day := value.Date(20000)
	j, table := newJob(t, "key: v")
	j.Commit([]engine.Record{rowOf(0, day, nil)}, []engine.Record{rowOf(1, value.LocalTime(day.Time()), nil)})
	huditest.Want(t, table.Rows("_hoodie_record_key", "id"), "2024-10-04|1")
	play(t, j, commits(`delete {"v":1728000000000}`), "epoch_millis")
}

func TestKeysThatCouldFoldStayApartOrAreRejected(t *testing.T) {
	var records []engine.Record
	for _, key := range []string{
		`"a":"1","b":"2,b:3"`, `"a":"1,b","b":"2"`, `"a":"1","b":"b:2"`, `"a":"1","b":null`, `"a":"1","b":""`, `"a":null,"b":"1"`,
		`"a":"1,b:2","b":"3"`, `"a":"1","b":"__null__"`, `"a":"1","b":"__empty__"`,
	} {
		records = append(records, valuetest.Record("append - {"+key+"}"))
	}
	j, table := newJob(t, "key: [a, b]\npartition_by: b")
	play(t, j, [][]engine.Record{records}, "another key", "another key", "another key")
	huditest.Want(t, table.Rows("a", "b"), "1,b|2", "1|", "1|2,b:3", "1|b:2", "1|null", "null|1")
}
