package stores

import (
	"testing"

	"streamctl/checkpoint"
)

func FuzzManifest(f *testing.F) {
	valid, err := encode(&checkpoint.Manifest{ID: 7})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(valid)
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := decode[checkpoint.Manifest](data); err == nil && m.ID != 7 {
			t.Fatalf("changed bytes pass for checkpoint %d", m.ID)
		}
	})
}
