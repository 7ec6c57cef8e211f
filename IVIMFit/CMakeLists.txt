oncomri_module()
