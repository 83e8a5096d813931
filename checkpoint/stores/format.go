package stores

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"

	"streamctl/checkpoint"
)

// A format covers the manifest, the blobs of keyed state and the files about
// owners. Sources and sinks version their own bytes. Format 2 is format 3 without
// what the engine keeps for sinks.
const oldestFormat, formatVersion = 2, 3

const headerFormat = "streamctl checkpoint %d crc32c %08x\n"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// record is what the stores keep in files of their own.
type record interface {
	checkpoint.Manifest | claim | inheritance
}

// encode returns a header line with the version and checksum, then JSON.
func encode[R record](r *R) ([]byte, error) {
	body, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return nil, err
	}
	body = append(body, '\n')
	return append(header(formatVersion, body), body...), nil
}

// header's checksum covers the version too, so that damage never passes for a later release.
func header(version int, body []byte) []byte {
	sum := crc32.Update(crc32.Checksum(fmt.Append(nil, version), castagnoli), castagnoli, body)
	return fmt.Appendf(nil, headerFormat, version, sum)
}

func decode[R record](data []byte) (*R, error) {
	line := data[:bytes.IndexByte(data, '\n')+1]
	body := data[len(line):]
	var version int
	if _, err := fmt.Sscanf(string(line), headerFormat, &version, new(uint32)); err != nil {
		return nil, fmt.Errorf("%w: its header is unreadable", checkpoint.ErrDamaged)
	}
	if !bytes.Equal(line, header(version, body)) {
		return nil, fmt.Errorf("%w: its checksum does not match", checkpoint.ErrDamaged)
	}
	if version < oldestFormat || version > formatVersion {
		return nil, fmt.Errorf("in format %d, but this streamctl reads formats %d to %d; run the release that wrote it", version, oldestFormat, formatVersion)
	}
	r := new(R)
	if err := json.Unmarshal(body, r); err != nil {
		return nil, fmt.Errorf("%w: %w", checkpoint.ErrDamaged, err)
	}
	return r, nil
}
