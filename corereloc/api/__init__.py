"""The one place where the stages are joined. Each module here is one public function."""
