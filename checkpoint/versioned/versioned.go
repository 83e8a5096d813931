// Package versioned reads the JSON formats that nodes store, each of which carries its version.
package versioned

import (
	"encoding/json"
	"errors"
	"fmt"
)

// ErrDamaged reports data that is in no format at all.
var ErrDamaged = errors.New("damaged")

// Decode is DecodeRange for a format that has had one version.
func Decode[T any](what string, data []byte, version int, into *T) error {
	return DecodeRange(what, data, version, version, into)
}

// DecodeRange reads JSON whose member "version" must lie from oldest to newest. what names the data in errors.
func DecodeRange[T any](what string, data []byte, oldest, newest int, into *T) error {
	var header struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal(data, &header)
	switch {
	case err != nil:
	case header.Version == 0:
		err = errors.New("it has no version")
	case header.Version < oldest || header.Version > newest:
		return fmt.Errorf("the stored %s has format %d, which this streamctl does not read (its own is format %d); run the release that wrote it", what, header.Version, newest)
	default:
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("the stored %s is %w: %w", what, ErrDamaged, err)
	}
	return nil
}
