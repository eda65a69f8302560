"""The pages that operators use. Views translate; the services that the API calls do the deciding."""
