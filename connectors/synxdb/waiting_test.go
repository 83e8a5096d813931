package synxdb

import (
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

const parkedLines = `
	insert {"id":1} {"id":1,"name":"a"}
	delete {"id":2}
	insert {"id":3} {"id":3}`

func encoded(t *testing.T, lines string, at time.Time) []*change {
	c, records := newConfig(t, ""), valuetest.Records(lines)
	for i := range records {
		records[i].Time = at
	}
	fitting, _ := newCompiler(c, new(history)).encode(changesOf(items(c), records))
	return fitting
}

func TestStoredParcel(t *testing.T) {
	if *update {
		must(t, os.WriteFile("testdata/parcel-v2.bin", newParcel(7, encoded(t, parkedLines, time.Time{})).records, 0o600))
	}
	var room waitingRoom
	must(t, room.restore("7", rowOfRecords, hex.EncodeToString(sample(t, "parcel-v2.bin"))))
	must(t, room.restore("7", rowOfLeavers, hex.EncodeToString([]byte("[1]"))))
	retried, err := room.unpack()
	must(t, err)
	var got []string
	for i := range retried.changes {
		got = append(got, valuetest.Line(&retried.changes[i].record))
	}
	if want := `insert {"id":1} {"id":1,"name":"a"}; insert {"id":3} {"id":3}`; strings.Join(got, "; ") != want {
		t.Errorf("got %q", got)
	}
	wantError(t, room.restore("7", rowOfLeavers, hex.EncodeToString([]byte("[3]"))), "malformed")
}

func FuzzParcel(f *testing.F) {
	stored, err := os.ReadFile("testdata/parcel-v2.bin")
	must(f, err)
	f.Add(stored)
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := readParcel(1, data); err == nil {
			must(t, p.each(func(place int, _ *engine.Record) { must(t, p.release([]int{place})) }))
		}
	})
}

func TestTheClockStopsWhileOlderChangesArrive(t *testing.T) {
	at := time.Date(2026, 5, 4, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		line string
		at   time.Time
		want patience
	}{
		"an older change": {`delete {"id":9}`, at.Add(-time.Second), justParked},
		"a first copy":    {`read - {"id":9}`, at.Add(time.Second), justParked},
		"a newer change":  {`delete {"id":9}`, at.Add(time.Second), pastTimeout},
	} {
		p := newParcel(1, encoded(t, parkedLines, at))
		p.since = p.since.Add(-time.Hour)
		room := waitingRoom{timeout: time.Minute, parcels: []*parcel{p}, size: p.left}
		room.notice(&batch{fitting: encoded(t, c.line, c.at)})
		retried, err := room.unpack()
		must(t, err)
		if room.take(retried, false); retried.changes[0].waited != c.want {
			t.Errorf("after %s: got %d, want %d", name, retried.changes[0].waited, c.want)
		}
	}
}

func TestOnlyAChangeThatIsLetInGivesLaterOnesMoreTime(t *testing.T) {
	for _, outwaited := range []bool{false, true} {
		var room waitingRoom
		for seq := range int64(2) {
			p := newParcel(seq, encoded(t, `delete {"id":1}`, time.Time{}))
			p.since, room.parcels = time.Time{}, append(room.parcels, p)
		}
		retried, err := room.unpack()
		must(t, err)
		retried.changes[0].outwaited = outwaited
		retried.changes[1].table, retried.changes[1].waits = items(newConfig(t, "")), true
		must(t, room.settle(newTurnover(2, nil, retried), 0))
		if room.size != 1 || room.parcels[0].since.IsZero() != outwaited {
			t.Errorf("outwaited is %t, and %d records wait since %v", outwaited, room.size, room.parcels[0].since)
		}
	}
}
