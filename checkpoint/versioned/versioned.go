// Package versioned reads the JSON formats that nodes store, each of which carries its version.
package versioned

import (
	"encoding/json"
	"fmt"
)

// Decode reads JSON whose member "version" must be the given one. what names the data in errors.
func Decode[T any](what string, data []byte, version int, into *T) error {
	var header struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal(data, &header)
	if err == nil && header.Version != version {
		return fmt.Errorf("the stored %s has format %d, but this streamctl reads format %d; run the release that wrote it", what, header.Version, version)
	}
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("the stored %s is unreadable: %w", what, err)
	}
	return nil
}
