// Package streamctl holds only the test of the module's layout. Package [streamctl/pipelines] is where a Go program starts.
package streamctl
