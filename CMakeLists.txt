cmake_minimum_required(VERSION 3.16.3...3.28.0 FATAL_ERROR)

project(OncoMRI)

# Whoever publishes the repository gives its addresses; the catalog needs both.
set(OncoMRI_HOMEPAGE "" CACHE STRING "Web page of the repository")
set(OncoMRI_RAW_URL "" CACHE STRING "Address under which the repository's files are served as they are")

set(EXTENSION_HOMEPAGE "${OncoMRI_HOMEPAGE}")
set(EXTENSION_CATEGORY "Quantification")
set(EXTENSION_CONTRIBUTORS "OncoMRI developers")
set(EXTENSION_DESCRIPTION "Quantitative cancer MRI from the scanner's own files. For research use only. Patent WO2017178227A1 relates to niceDWI.")
set(EXTENSION_ICONURL "${OncoMRI_RAW_URL}/docs/images/icon.png")
set(EXTENSION_SCREENSHOTURLS "")
foreach(picture nicedwi ivim lesion dce)
  string(APPEND EXTENSION_SCREENSHOTURLS "${OncoMRI_RAW_URL}/docs/images/${picture}.png ")
endforeach()
string(STRIP "${EXTENSION_SCREENSHOTURLS}" EXTENSION_SCREENSHOTURLS)
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# The library goes beside the modules, which Slicer puts on Python's path.
file(GLOB_RECURSE LIBRARY_SCRIPTS CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} oncomri/*.py)
file(GLOB_RECURSE LIBRARY_RESOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} oncomri/*.ui oncomri/*.html)
slicerMacroBuildScriptedModule(NAME OncoMRILibrary SCRIPTS ${LIBRARY_SCRIPTS} RESOURCES ${LIBRARY_RESOURCES})

# Builds the module that the current folder is named after.
macro(oncomri_module)
  get_filename_component(MODULE_NAME ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  file(GLOB_RECURSE MODULE_RESOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} Resources/*)
  slicerMacroBuildScriptedModule(NAME ${MODULE_NAME} SCRIPTS ${MODULE_NAME}.py RESOURCES ${MODULE_RESOURCES})
  if(BUILD_TESTING)
    slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
  endif()
endmacro()

add_subdirectory(NiceDWI)
add_subdirectory(IVIMFit)
add_subdirectory(LesionCoreROI)
add_subdirectory(DCEHeterogeneity)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
